"""A delimited file's layout, found from its first lines."""

import re
from typing import NamedTuple

from agent.config.format import Format
from agent.model.errors import FileError
from agent.model.strings import quoted
from agent.model.text_batch import Layout
from agent.read.blocks import line_ends
from agent.read.header import RULE, SAMPLE_ROWS, Expected, Start, field_names, find_start, refuse_doubt
from agent.read.looks import cell_kind, is_value
from agent.read.splitter import Unclosed, line_at, splitter

NO_DELIMITER = "\n\n"  # no line holds it
_DELIMITERS = ";\t|,"
_OTHER_MARKS = {
    r"[~^¦§\x01\x1f]+|:(?![ /\\])": "Set format.delimiter to the mark between them",
    r"[,;\t|](?! )": "Each line is in quotes: have it saved with a field in each column",
    r" {2,}": "Set format.widths to the characters in each column",
    " ": 'Set format.delimiter = " "',
}
_SEP_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)
_SAMPLE_BYTES = 256 << 10


class _Sample(NamedTuple):
    delimiter: str
    quote: str
    escape: str
    rows: list[list[str]]
    starts: list[int]  # of each row, and then the end of the last
    broken: list[int]  # the rows whose quotes do not pair up
    start: Start

    @property
    def width(self) -> int:
        return len(self.rows[self.start.row])

    @property
    def regular(self) -> int:
        """How many bytes lie in rows as wide as the header. Rows are no measure, as each reading has its own."""
        width = self.width + field_names(self.rows, self.start)[1]
        fitting = (index for index, row in enumerate(self.rows) if len(row) in (width, self.width))
        return sum(self.starts[index + 1] - self.starts[index] for index in fitting if index not in self.broken)


def find_layout(data: bytes, format: Format, expected: Expected) -> tuple[Layout, int] | None:
    """The layout and where the rows begin, or None if there is nothing but blank lines."""
    position = 0
    for _ in range(min(format.skip or 0, len(data))):
        position = line_at(data, position)[1]
    delimiter = format.delimiter
    if named := _SEP_LINE.match(data, position) or _SEP_LINE.match(data):
        position, delimiter = max(position, named.end()), delimiter or named[1].decode("latin-1")
    end = position
    for _ in range(SAMPLE_ROWS):
        end = line_at(data, end)[1] if end - position < _SAMPLE_BYTES else end
    head = data[position:end]

    def sample(delimiter: str) -> _Sample | None:
        quote = format.quote if format.quote is not None else _find_quote(head, delimiter)
        escapes = [format.escape if format.escape != quote else ""] if format.escape is not None else [""]
        if format.escape is None and quote and b"\\" + quote.encode() in head:
            escapes.append("\\")
        found = (_sample(data, position, end, (delimiter, quote, escape or ""), format, expected) for escape in escapes)
        return max(filter(None, found), key=lambda sample: (-len(sample.broken), sample.regular), default=None)

    if delimiter:
        best = sample(delimiter)
    else:
        samples = [found for mark in _DELIMITERS if mark.encode() in head and (found := sample(mark))]
        tables = [found for found in samples if found.width > 1 and not _is_one_column(found, head)]
        best = max(tables, key=lambda found: _merit(found, head)) if len(tables) > 1 else next(iter(tables), None)
        best = best or sample(NO_DELIMITER)
        if best and best.width == 1 and not _commas_are_text(head, format):
            best = best._replace(delimiter=",")
        if best and not expected.matches(best.rows[best.start.row]) > (best.width > 1):
            _refuse_other_delimiter(best)
    if best is None:
        return None
    skip = len(line_ends(data[: best.starts[best.start.row]]))
    if best.start.header and best.start.row in best.broken:
        raise FileError(
            f'line {skip + 1}, the header, has a quote out of place. Set format.delimiter, or format.quote = "" if it '
            "is text."
        )
    refuse_doubt(best.rows, best.start)
    names, spare = field_names(best.rows, best.start)
    delimiter = None if best.delimiter == NO_DELIMITER else best.delimiter
    layout = Layout("csv", names, best.start.header, skip, delimiter, best.quote, best.escape, spare)
    first = best.starts[best.start.row + best.start.header]
    rule = RULE.match(data, first) if layout.header else None
    return layout, rule.end() if rule else first


def _sample(
    data: bytes, position: int, end: int, marks: tuple[str, str, str], format: Format, expected: Expected
) -> _Sample | None:
    delimiter, quote, escape = marks
    # Without a delimiter, any byte that UTF-8 never holds will do.
    split = splitter(b"\xff" if delimiter == NO_DELIMITER else delimiter.encode(), quote.encode(), escape.encode())
    rows: list[list[str]] = []
    starts, broken = [position], []
    while position < end:
        line, line_end = line_at(data, position)
        try:
            fields, position = split.split(data, position)
        except Unclosed:
            fields, position = None, line_end
        if fields is None:
            broken.append(len(rows))
        rows.append([field.decode().strip() for field in fields or line.split(split.delimiter)])
        starts.append(position)
    if not any(map(any, rows)):
        return None
    return _Sample(delimiter, quote, escape, rows, starts, broken, find_start(rows, format, expected))


def _refuse_other_delimiter(sample: _Sample) -> None:
    """A file that some other mark divides would load whole into one column, or with that mark's ends in its values."""
    rows = [row for row in sample.rows[sample.start.row :] if any(row)]
    if sample.width > 1:
        ends = {cell[-1:] for cell in rows[0][:-1]} | {cell[:1] for cell in rows[0][1:]}
        if len(ends) == 1 and (end := ends.pop()) in ("~", "^", "*", "#", "@", "!"):
            raise FileError(
                f'its fields seem to be divided by "{end}{sample.delimiter}{end}". Set format.delimiter to that.'
            )
        return
    lines = [row[0] for row in rows]
    for mark, advice in _OTHER_MARKS.items():
        table = [re.split(mark, line) for line in lines]
        if len(table) < 2 or len(table[0]) < 2 or any(len(cells) != len(table[0]) for cells in table):
            continue
        if any(map(is_value, lines)) or any(map(is_value, table[0])):
            continue
        columns = sum(all(map(is_value, column[1:])) for column in zip(*table, strict=True))
        if mark != " " or columns > 1:
            raise FileError(
                f"it reads as one column, but its lines seem to hold several fields: {quoted(lines[0])}. {advice}; or "
                'if it is one column, set format.delimiter = ",".'
            )


def _find_quote(head: bytes, delimiter: str) -> str:
    if b"'" not in head:
        return '"'
    mark = re.escape(delimiter.encode())
    single, double = (
        re.compile(rb"(?:^|%b) ?%b[^%b]*(?:%b%b[^%b]*)*%b(?:%b|$)" % (mark, *[quote] * 6, mark))
        for quote in (b"'", b'"')
    )
    lines = head.splitlines()
    wrapped = sum(1 for line in lines if single.search(line))
    # A writer that quotes only where it must leaves few quotes, but each around a delimiter.
    shields = re.search(rb"(?m)(?:^|%b)'[^'\r\n]*%b[^'\r\n]*'(?:%b|\r?$)" % (mark, mark, mark), head)
    is_needed = shields and len({line.count(delimiter.encode()) for line in lines if line}) > 1
    return "'" if (wrapped * 2 > len(lines) or is_needed) and not any(map(double.search, lines)) else '"'


def _is_prose(sample: _Sample, head: bytes) -> bool:
    """Whether the commas are those of sentences and numbers."""
    return sample.delimiter == "," and not re.search(rb"(?<!\d),(?! )|,(?![ \d])", head)


def _is_one_column(sample: _Sample, head: bytes) -> bool:
    """Whether what looks like a title is the header of a single column, with some delimiters in its values."""
    above = [row for row in sample.rows[: sample.start.row] if any(row)]
    if not above or sample.start.known or any(len(row) > 1 for row in above):
        return False
    body = [row for row in sample.rows[sample.start.row :] if any(row)]
    has_names = sample.start.header and any(cell_kind(cell) != "word" for row in body[1:3] for cell in row if cell)
    if has_names or not any(sample.rows[sample.start.row - 1]):
        return False
    return _is_prose(sample, head) or any(len(row) == 1 for row in body[:-1]) or len(body) < len(above)


def _commas_are_text(head: bytes, format: Format) -> bool:
    """In a file of one column. Otherwise a row with a comma has one field too many."""
    return format.decimal == "," or b", " in head or head.count(b",") * 3 >= len(head.splitlines())


def _merit(sample: _Sample, head: bytes) -> tuple[int, bool, float, bool, int]:
    share = sample.regular / (sample.starts[-1] - sample.starts[0])
    return (
        sample.start.known,
        sample.start.header and share > 0.3,
        round(share, 2),
        not _is_prose(sample, head),
        sample.width,
    )
