"""Which of a file's first rows is the header, if any is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from agent.config.format import Format
from agent.model.columns import name_key
from agent.model.errors import FileError
from agent.model.strings import NO_VALUE
from agent.read.looks import cell_kind, is_usual_name, style

SAMPLE_ROWS = 80
MAX_TITLES = 50
MAX_FIELDS = 4096
Row = Sequence[str]
_TITLE = re.compile(r"^#|:|\d|\S+ \S+ \S+")
_DATED_TITLE = re.compile(r"\b(?:report|export(?:ed)?|generated|printed|statement)\b.*\b20\d\d\b", re.IGNORECASE)
# The line under a report's header.
RULE = re.compile(rb"[+|: ]*[-=]{2,}+(?:[+|:,; \t]++[-=]++)*+[+|: ]*(?:\r\n?|\n)")


@dataclass(frozen=True, slots=True)
class Expected:
    """What the job's table and earlier files say of the header."""

    names: frozenset[str] = frozenset()  # each as `name_key` gives it
    headerless: bool = False

    def matches(self, row: Row) -> int:
        """How many of the row's cells are expected names, if enough are for it to be the header. Else 0."""
        cells = [cell for cell in row if cell]
        known = len({name_key(cell) for cell in cells} & self.names)
        return known if known * 2 > min(len(cells), len(self.names)) else 0


class Start(NamedTuple):
    row: int  # the index of the header, or of the first row
    header: bool
    known: int = 0  # how many of its names were expected
    is_doubtful: bool = False  # it could as well be a row


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(
        widths,
        key=lambda width: (widths[width] * (width if widths[width] > 1 else min(width, 2)) ** 0.5, width),
        default=0,
    )


def find_start(rows: Sequence[Row], format: Format, expected: Expected) -> Start:
    """`rows` have trimmed cells, begin after `skip` if that is set, and are not all blank."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    if format.skip is None and len(filled) > 1 and _is_header_record(rows[filled[0]], rows[filled[0] + 1 :]):
        skipped = filled[0] + 1
        start = find_start(rows[skipped:], format, expected)
        return start._replace(row=start.row + skipped)
    candidates = filled[: 1 if format.skip is not None else MAX_TITLES]
    if format.header is not False and expected.names:
        for index in candidates:
            known = expected.matches(rows[index])
            is_early = index == filled[0] or (index < 6 and len(rows[index]) == 1 and not expected.headerless)
            if known > 1 or (known and is_early and all(rows[index]) and len(rows[index]) == usual_width(rows)):
                if _holds_table(rows[:index]):
                    break
                return Start(index, True, known)
    first = _after_titles(rows, candidates)
    first = candidates[0] if _holds_table(rows[:first]) else first
    if format.header is not None:
        return Start(first, format.header)
    if any(name_key(cell) in expected.names for cell in rows[first]):
        return Start(first, True)
    unlike, alike = _contrast(rows[first], rows[first + 1 :])
    if unlike or alike:
        return Start(first, unlike >= alike and not (alike and expected.headerless))
    if expected.headerless or expected.names or any(map(is_usual_name, rows[first])):
        return Start(first, not expected.headerless)
    return _among_words(first, rows[first], rows[first + 1 :])


def refuse_doubt(rows: Sequence[Row], start: Start) -> None:
    if start.is_doubtful:
        line = ", ".join(filter(None, rows[start.row][:5]))[:80]
        raise FileError(f"its first line ({line}) could be the header or a row. Set format.header to true or false.")


def _among_words(index: int, row: Row, below: Sequence[Row]) -> Start:
    """For a row of words above words. Most such files have a header, so it takes a sign to doubt that."""
    below = [other for other in below if len(other) == len(row) and any(other) and list(other) != list(row)]
    columns = [(cell, [other[at] for other in below if other[at]]) for at, cell in enumerate(row[:60]) if cell]
    columns = [(cell, values) for cell, values in columns if values]
    if any(_is_code_among(cell, values) for cell, values in columns):
        return Start(index, False)
    repeats = any(
        (len(cell) > 1 and cell in values) or {cell, *values} in ({"Y", "N"}, {"yes", "no"}) for cell, values in columns
    )
    is_styled_as_rows = len(below) > 1 and all({style(cell)} == set(map(style, values)) for cell, values in columns)
    has_several_styles = len({style(cell) for cell, _ in columns} - {"code"}) > 1
    return Start(index, True, is_doubtful=len(row) > 1 and (repeats or (is_styled_as_rows and has_several_styles)))


def _is_code_among(cell: str, values: list[str]) -> bool:
    """INV-001 above INV-002, or 12 High St above 4 Low Rd; but not address1 above Flat 2."""
    shapes = {re.sub(r"\d", "9", text) for text in (cell, *values)}
    return ("99" in min(shapes) and len(shapes) == 1) or all(re.match(r"9+ [A-Z]\w+ \w", shape) for shape in shapes)


def header_under_titles(rows: Sequence[Row]) -> int | None:
    """For fixed widths, where a title is cut into cells like any line: the first full row of words above values."""
    for index, row in enumerate(rows[:MAX_TITLES]):
        below = [other for other in rows[index + 1 :] if "".join(other).strip("-= ")]
        unlike, alike = _contrast(row, below)
        if alike > unlike and ":" not in "".join(row):
            return None
        if all(row) and unlike and not alike and "".join(row).strip("-= ") and not _contrast(below[0], below[1:])[0]:
            return index
    return None


def field_names(rows: Sequence[Row], start: Start) -> tuple[tuple[str, ...], int]:
    """A name for each field, and how many empty fields follow them in the rows."""
    body = [row for row in rows[start.row + start.header :] if any(row)]
    width = usual_width(body)
    names = tuple(rows[start.row]) if start.header else ("",) * width
    while body and width < len(names) <= MAX_FIELDS and not names[-1] and all(len(row) < len(names) for row in body):
        names = names[:-1]  # a trailing delimiter in the header alone
    if len(names) > MAX_FIELDS:
        raise FileError(f"it has {len(names):,} columns, and the limit is {MAX_FIELDS:,}. Check format.delimiter.")
    is_trailing = width > len(names) and not any(any(row[len(names) :]) for row in body if len(row) == width)
    return names, width - len(names) if is_trailing else 0


def _contrast(row: Row, below: Sequence[Row]) -> tuple[int, int]:
    """In how many columns the row is unlike the values below it, and in how many it is such a value."""
    unlike = alike = 0
    below = [other for other in below if any(other)][:12]
    for position, cell in enumerate(row[:60]):
        cells = [other[position] for other in below if position < len(other) and other[position]]
        kind = cell_kind(cell)
        usual = Counter(map(cell_kind, cells)).most_common(1)[0][0] if cells else kind
        if kind is None or usual == "word":
            continue
        if kind != usual or (cells and _is_label(cell, row, cells)):
            unlike += 1
        else:
            alike += 1
    return unlike, alike


def _is_header_record(row: Row, below: Sequence[Row]) -> bool:
    """Whether it is the `HDR,20270104` that opens a file which a trailer ends."""
    is_dated = any(cell_kind(cell) == "date" or re.fullmatch(r"20\d\d[01]\d[0-3]\d+", cell) for cell in row)
    if not is_dated or row[0].upper() not in ("H", "HD", "HDR", "HEADER"):
        return False
    following = [other for other in below if any(other)]
    is_like_a_row = len(row) == len(following[0]) and list(map(cell_kind, row)) == list(map(cell_kind, following[0]))
    return not is_like_a_row and all(other[0] != row[0] for other in following)


def _holds_table(rows: Sequence[Row]) -> bool:
    """Whether lines that would be passed over as titles have rows among them, and not only labels with values."""
    kinds = [
        tuple(cell_kind(cell) for cell in row if cell) if row[0][-1:] != ":" and row[0][:1] != "#" else ()
        for row in rows
    ]
    for at, kind in enumerate(kinds):
        run = len(list(takewhile(kind.__eq__, kinds[at:])))
        is_under_names = at > 0 and kinds[at - 1] == ("word",) * len(kind)
        if len(kind) > 1 and (run > 3 or (kind[0] != "word" and (run > 1 or is_under_names))):
            return True
        if len(kind) > 1 and is_under_names and run + len(kind) > 3 and not any(kinds[at + run : at + run + 1]):
            return True
    return False


def _is_label(number: str, row: Row, values: list[str]) -> bool:
    """Whether a number names its column: a year, or one of 0, 1, 2 above values of another sort."""
    if _is_year(number):
        return (sum(map(_is_year, row)) > 1 or is_usual_name(row[0])) and not any(map(_is_year, values))
    if number.endswith("%"):
        return is_usual_name(row[0]) and not any("%" in value for value in values)
    counted = [cell for cell in row if cell_kind(cell) == "number"]
    first = int(counted[:1] == ["1"] and row[0] != "1")
    is_counting = len(counted) > 1 and counted == [str(first + at) for at in range(len(counted))]
    return is_counting and not all(map(str.isdecimal, values))


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and "1900" <= cell <= "2100"


def _after_titles(rows: Sequence[Row], candidates: list[int]) -> int:
    """A line is passed over only on evidence that it is a title, because a row passed over is a row lost."""
    # A block of labels and values can be longer than the table below it.
    for index in candidates[1:]:
        is_under_labels = index > 1 and all(rows[index]) and not any(any(row[2:]) for row in rows[:index])
        if is_under_labels or all(len(row) < len(rows[index]) for row in rows[:index]):
            unlike, alike = _contrast(rows[index], rows[index + 1 :])
            if (
                unlike > alike
                and not (alike and any(rows[index - 1]))
                and usual_width(rows[index:]) == len(rows[index]) > 2
            ):
                return index
    width = usual_width(rows[candidates[0] :])
    used = max((sum(map(bool, row)) for row in rows if len(row) == width), default=1)
    for index in candidates[1:]:
        above = [row for row in rows[:index] if any(row)]
        row, below = rows[index], rows[index + 1 :]
        cells = [cell for cell in row if cell]
        is_set_apart = not any(rows[index - 1]) and (not below or any(below[0]))
        if len(cells) * 2 <= used or len(row) < width - 1 or (len(cells) == 1 and used > 1):
            continue
        if any(len(cell) > 1 and NO_VALUE.fullmatch(cell) for cell in cells) or (len(row) == 1 and ": " in row[0]):
            continue
        if all(len(title) == 1 < width for title in above) and len(row) >= width:
            if _is_caption(row, below):
                continue
            return index
        unlike, alike = _contrast(row, below)
        if alike > unlike:
            break
        if _is_caption(row, below):
            continue
        stands_out = unlike > 0 or (all(map(is_usual_name, cells)) and not any(map(is_usual_name, above[0])))
        if all(_is_title(title, row, below, stands_out, is_set_apart) for title in above):
            return index
    return candidates[0]


def _is_caption(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row of the table's own width is still part of the title: `Exported:,2027-01-04`."""
    following = [other for other in below if any(other)]
    if not following or not any(map(_TITLE.search, row)):
        return False
    is_followed_by_names = all(cell_kind(cell) == "word" for cell in following[0])
    unlike, alike = _contrast(following[0], following[1:])
    if not is_followed_by_names or alike:
        return False
    is_marked = row[0].endswith(":") or ": " in row[0] or (not any(below[0]) and len(below) > 2 and any(below[2]))
    return bool(unlike) and is_marked


def _is_title(row: Row, header: Row, below: Sequence[Row], header_stands_out: bool, is_set_apart: bool) -> bool:
    cells = [cell for cell in row if cell]
    reads_as_title = any(map(_TITLE.search, cells))
    if _contrast(row, below)[1] and len(row) == len(header):
        return header_stands_out and (is_set_apart or row[0].endswith(":"))
    is_marked = row[0].endswith(":") or ": " in row[0] or row[0].startswith("# ")
    is_marked |= bool(_DATED_TITLE.search(" ".join(cells)))
    if len(header) == 1:
        codes = [bool(re.search(r"\d", other[0])) for other in (header, *below[:12]) if any(other)]
        stands_out = header_stands_out or (len(codes) > 2 and not codes[0] and all(codes[1:]))
        is_sentence = header_stands_out and row[0].count(" ") > 1
        return is_set_apart + stands_out + (is_marked or is_sentence) > 1 or (is_marked and row[0][:1] == "#")
    if len(cells) == 1 and row[0]:
        return header_stands_out or is_set_apart or reads_as_title or len(header) > 2
    if len(cells) < sum(map(bool, header)):
        return is_set_apart or header_stands_out or (reads_as_title and len(cells) * 2 <= len(header))
    if len(row) > len(header):
        return header_stands_out and (is_set_apart or reads_as_title)
    return header_stands_out + is_set_apart + is_marked > 1
