"""Rows that are not data: blank rows, repeated headers, totals, trailers and second tables."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from agent.config.format import Format
from agent.model.columns import name_key
from agent.model.errors import FileError
from agent.model.strings import parts, present, quoted, true_in
from agent.model.text_batch import TextBatch
from agent.read.cells import trimmed, without
from agent.read.header import cell_kind, second_header

_TOTAL = re.compile(
    r"\W*(?:(?:grand|sub|report|overall|net)[- ]?)?(?:totals?|totale|totaal|totaux|sum|summe|summa|somme|suma|gesamt"
    r"|gesamtsumme|zwischensumme|razem|итого|合计|合計)(?:\W*|(?P<more>\W.*))|(?P<all>(?:all|overall)\b.*)",
    re.IGNORECASE,
)
_TRAILER = re.compile(
    r"\W*(?:(?:trailer|trlr?|footer|eof|end[ _]of[ _](?:file|report|data)|(?:record|row|line)[ _]?count)[\W\d_]*"
    r"|(?:total|number of) (?:records|rows|lines)\b.*|(?:generated|exported|printed) (?:on|at|by)\b.*"
    r"|\d+ (?:rows?|records?)(?: affected| selected| exported)?\W*|(?:rows|records|count) ?[:=] ?\d+)",
    re.IGNORECASE,
)
_COUNTED = re.compile(r"\W*(?:t|tr|z|end|count|rows|records)\W*", re.IGNORECASE)
_LAST_ROWS = 3
_COMPARED = 5000  # rows above the last that it is compared with


def tidy(batch: TextBatch, format: Format) -> TextBatch:
    """Trims the cells and takes out what is no row of the table."""
    layout, width = batch.layout, len(batch.layout.names)
    columns = [trimmed(column) for column in batch.columns] if format.trim and layout.type != "fixed" else batch.columns
    batch = replace(batch, columns=columns[:width])
    if not len(batch):
        return batch
    dropped = np.zeros(len(batch), np.bool_)
    if all(column.null_count for column in columns):
        dropped = ~np.logical_or.reduce([present(column) for column in columns])
    if not format.trim and width == 1:
        dropped |= ~present(trimmed(columns[0]))
    if dropped.any() and layout.header and format.skip_footer is None:
        _refuse_second_table(batch, np.flatnonzero(dropped[:-1] & ~dropped[1:]) + 1)
    reasons: dict[int, str] = {}
    for spare in columns[width:]:
        for row in np.flatnonzero(present(trimmed(spare))).tolist():
            reasons[row] = f"the row has more than {width} fields. Quote values that hold the delimiter"
    if layout.header:
        for row in _repeated_headers(batch):
            dropped[row] = True
            if width == 1:
                reasons[row] = "the row repeats the header. Set format.header = false if both are values"
    if format.skip_footer is None and width > 1:
        reasons |= _subtotals(batch)
    dropped[list(reasons)] = True
    return without(batch, dropped, reasons) if dropped.any() else batch


def without_second_header(batch: TextBatch) -> TextBatch:
    """In a job's first file, a row of units would turn every column into text."""
    rows = list(zip(*([cell or "" for cell in column[:13].to_pylist()] for column in batch.columns), strict=True))
    if not rows or not second_header(rows):
        return batch
    reason = (
        "the row looks like units or a second header. If it is the header, set format.skip to the lines above it; "
        "if it is data, set format.header = true"
    )
    return without(batch, np.arange(len(batch)) == 0, {0: reason})


def _repeated_headers(batch: TextBatch) -> list[int]:
    names = batch.layout.names
    at = max((at for at, name in enumerate(names[:2]) if name), default=None)
    if at is None:
        return []
    # The second column serves best, since a file that was joined on may bring its byte order mark before the first.
    offsets, data = parts(batch.columns[at])
    name = names[at].upper().encode()
    if not len(data) or data.max() < max(name):
        return []
    rows = np.flatnonzero(offsets[1:] - offsets[:-1] == len(names[at].encode()))
    rows = rows[data[offsets[rows]] | 32 == names[at].encode()[0] | 32] if name.isascii() else rows
    rows = (
        rows[true_in(pc.starts_with(batch.columns[at].take(rows), names[at], ignore_case=True))] if len(rows) else rows
    )
    wanted = [name.strip('"').lower() for name in names]
    if len(names) == 1:
        return [row for row in rows.tolist() if batch.row(row) == list(names)]
    return [row for row in rows.tolist() if [cell.strip('\ufeff" ').lower() for cell in batch.row(row)] == wanted]


def _subtotals(batch: TextBatch) -> dict[int, str]:
    first = batch.columns[0]
    data = parts(first)[1]
    if not len(data) or data.max() < ord("A") or b"total" not in data.tobytes().lower():
        return {}
    labelled = true_in(pc.match_substring_regex(first, r"(?i)^(?:sub|grand)?[- ]?totals?:?$"))
    # A firm called Total fills its row as the others do.
    always_filled = [column for column in batch.columns if column.null_count and present(column)[~labelled].all()]
    reasons = {}
    for row in np.flatnonzero(labelled).tolist():
        label = first[row].as_py()
        has_gaps = any(not column[row].is_valid for column in always_filled)
        if (has_gaps or label.lower().startswith(("sub", "grand"))) and row < len(batch) - 1:
            reasons[row] = f"{quoted(label)} marks a totals row. If it is data, set format.skip_footer = 0"
    return reasons


def _refuse_second_table(batch: TextBatch, after_blanks: np.ndarray) -> None:
    if len(after_blanks) > max(len(batch) // 4, 1):
        return  # a double-spaced file
    names = [name_key(name) for name in batch.layout.names]
    for row in after_blanks[:20].tolist():
        above = [cells for at in range(max(row - 8, 0), row) if any(cells := batch.row(at))]
        if row + 2 < len(batch) and sum(map(bool, batch.row(row))) == 1 < len(names):
            row += 1  # past the second table's title
        cells = [cell.strip() for cell in batch.row(row)]
        keys = [name_key(cell) for cell in cells]
        if not above or keys == names or row == len(batch) - 1 or sum(map(bool, cells)) < 2:
            continue
        if any(cell_kind(cell) not in ("word", None) for cell in cells):
            continue
        over_values = (
            cell and all(cell_kind(other[at].strip()) not in ("word", None) for other in above)
            for at, cell in enumerate(cells)
        )
        has_headers_case = any(
            case("".join(cells))
            and case("".join(batch.layout.names))
            and not any(case("".join(other)) for other in above)
            for case in (str.islower, str.isupper)
        )
        if any(over_values) or (has_headers_case and len(above) > 1) or set(keys) & set(names) - {""}:
            raise FileError(
                f"line {batch.lines[row]} starts a second table: {quoted(batch.raw(row))}. Have each table sent in its "
                "own file, or leave lines out with format.skip or format.skip_footer (0 if these are rows)"
            )


def may_end_in_footer(batch: TextBatch, ends: np.ndarray) -> bool:
    """Whether any of the files that end before these rows needs a closer look."""
    rows = (ends[:, None] - np.arange(1, _LAST_ROWS + 1)).ravel().clip(0)
    return any(map(_may_be_footer, batch.columns[0].take(rows).to_pylist()))


def _may_be_footer(first_cell: str | None) -> bool:
    """A quick test: a last row whose first cell does not pass it is never a footer."""
    return not first_cell or any(words.fullmatch(first_cell.strip()) for words in (_TOTAL, _TRAILER, _COUNTED))


def refuse_footer(batch: TextBatch, rows_read: int) -> None:
    """Fails a file whose last rows are totals or a trailer, which only a setting may leave out."""
    for row in range(len(batch) - 1, max(len(batch) - 1 - _LAST_ROWS, -1), -1):
        if _may_be_footer(batch.columns[0][row].as_py()) and _is_footer(batch, row, rows_read - len(batch) + row):
            lines = max([int(batch.lines[-1]), *(reject.line for reject in batch.rejects)]) - batch.lines[row] + 1
            raise FileError(
                f"line {batch.lines[row]} looks like a totals row or a trailer: {quoted(batch.raw(row))}. Set "
                f"format.skip_footer = {lines} to leave it out, format.trailer to check it, or skip_footer = 0 if it "
                "is data"
            )


def _is_footer(batch: TextBatch, row: int, rows_above: int) -> bool:
    cells = [cell.strip() for cell in batch.row(row)]
    at, label = next(((at, cell) for at, cell in enumerate(cells) if cell), (0, ""))
    first = max(row - _COMPARED, 0)
    above = [column.slice(first, row - first) for column in batch.columns]
    if label in above[at].to_pylist() and cell_kind(label) == "word" and not _TOTAL.fullmatch(label):
        return False
    counts = any(cell.isdecimal() and len(cell) < 19 and 0 <= int(cell) - rows_above <= 2 for cell in cells[at + 1 :])
    has_gaps = row > 0 and any(not cell and not column.null_count for cell, column in zip(cells, above, strict=True))
    is_bare = all(cell_kind(cell) in ("number", None) for cell in cells[at + 1 :])
    if _TRAILER.fullmatch(label):
        return is_bare or has_gaps or counts
    if _COUNTED.fullmatch(label) and not at:
        is_like_above = any(len(other or "") == len(label) for other in above[0].to_pylist())
        is_record_type = len(set(above[0].to_pylist())) == 1 < row
        return counts and is_bare and (is_record_type or (not is_like_above and not label.isdigit()))
    numbers = [(_amount(cell), above[at]) for at, cell in enumerate(cells) if cell_kind(cell) == "number"]
    amounts = [(amount, [_amount(cell) for cell in column.to_pylist() if cell]) for amount, column in numbers]
    adds_up = any(len(others) > 1 and amount and abs(sum(others) - amount) < 0.005 for amount, others in amounts)
    is_whole = row == rows_above and not first
    if total := _TOTAL.fullmatch(label):
        if total["all"]:
            return adds_up
        if total["more"]:  # "Total Wine" or "Total for March"
            return adds_up or (has_gaps and is_bare)
        could_be_sum = any(not others or amount >= max(others) or min(others) < 0 for amount, others in amounts)
        return adds_up or has_gaps or (is_bare and (could_be_sum or not amounts))
    if not at or cell_kind(label) != "number" or not is_bare or above[0].null_count or row < 2:
        return False
    return adds_up if is_whole else any(others and amount > 2 * max(others) for amount, others in amounts)


def _amount(cell: str) -> float:
    """Roughly: it only tells whether a row looks like a sum, and is never stored."""
    found = re.fullmatch(r"(.*?)(?:[.,](\d\d?|\d{4,}))?\D*", cell, re.DOTALL)
    assert found
    amount = float(f"0{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}")
    return -amount if "-" in cell or "(" in cell else amount
