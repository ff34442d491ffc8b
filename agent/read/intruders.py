"""Rows that are not data: blank rows, repeated headers, rows of units and second tables."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agent.config.format import Format
from agent.model.columns import name_key
from agent.model.errors import FileError
from agent.model.strings import NO_VALUE, Mask, parts, present, quoted, true_in
from agent.model.text_batch import TextBatch
from agent.read.cells import trimmed, without
from agent.read.looks import is_usual_name, is_value, style
from agent.read.totals import subtotals

_NEIGHBOURS = 6  # rows on each side that a row is compared with
_MOST_SUSPECTS = 12  # in a batch; where more rows have words, those are values
_UNIT = re.compile(r"[(\[].*[)\]]|[$€£%]|°\w?|[kcm]?[gm]|pcs|pieces|units|days|hours|EUR|USD|GBP")
_NOT_A_ROW = (
    "the row looks like units or a second header. If it is the header, set format.skip to the lines above it; "
    "if it is data, set format.header = true"
)


def tidy(batch: TextBatch, format: Format, has_types: bool = True) -> TextBatch:
    """Trims the cells and takes out what is no row of the table. Without types, no column would refuse such a row."""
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
    reasons: dict[int, str] = {}
    if layout.header:
        repeats = _repeated_headers(batch)
        if width == 1:
            reasons = dict.fromkeys(repeats, "the row repeats the header. Set format.header = false if both are values")
        elif format.skip_footer is None:
            reasons = _other_headers(batch, dropped, repeats, not has_types and format.header is None)
        dropped[repeats] = True
    for spare in columns[width:]:
        for row in np.flatnonzero(present(trimmed(spare))).tolist():
            reasons[row] = f"the row has more than {width} fields. Quote values that hold the delimiter"
    if format.skip_footer is None and width > 1:
        reasons |= subtotals(batch)
    dropped[list(reasons)] = True
    return without(batch, dropped, reasons) if dropped.any() else batch


def _rows_holding(values: pa.Array, name: str) -> list[int]:
    """The rows in which the value is this name, in any case."""
    offsets, data = parts(values)
    if not name or not len(data) or data.max() < max(name.upper().encode()):
        return []
    rows = np.flatnonzero(offsets[1:] - offsets[:-1] == len(name.encode()))
    rows = rows[data[offsets[rows]] | 32 == name.encode()[0] | 32] if name.isascii() else rows
    return rows[true_in(pc.starts_with(values.take(rows), name, ignore_case=True))].tolist() if len(rows) else []


def _repeated_headers(batch: TextBatch) -> list[int]:
    names = batch.layout.names
    if len(names) == 1:
        return [row for row in _rows_holding(batch.columns[0], names[0]) if batch.row(row) == list(names)]
    # A file that was joined on may bring its byte order mark before the first name.
    rows = {row for at in (0, 1) for row in _rows_holding(batch.columns[at], names[at])}
    wanted = [name_key(name) or name for name in names]
    return [row for row in sorted(rows) if [name_key(cell) or cell.strip() for cell in batch.row(row)] == wanted]


def _other_headers(batch: TextBatch, is_blank: Mask, repeats: list[int], rejects_doubtful: bool) -> dict[int, str]:
    """Fails the file at a second table. Gives reasons to reject the rows that may only be units or titles."""
    after_blanks = np.flatnonzero(is_blank[:-1] & ~is_blank[1:]) + 1
    if len(after_blanks) > max(len(batch) // 4, 1):
        after_blanks = after_blanks[:0]  # a double-spaced file
    is_row = ~is_blank
    is_row[repeats] = False
    rows = np.flatnonzero(is_row)
    reasons = {}
    for repeat in repeats[:_MOST_SUSPECTS]:
        if (at := int(np.searchsorted(rows, repeat))) and _is_title(batch.row(rows[at - 1]), batch.row(rows[0])):
            reasons[int(rows[at - 1])] = (
                "the row is a title above a repeated header. If it is data, set format.skip_footer = 0"
            )
    set_apart = {*after_blanks[:_MOST_SUSPECTS].tolist()}
    set_apart |= {row + 1 for row in set_apart if sum(map(bool, batch.row(row))) == 1}  # past a table's title
    for row in sorted({*rows[:2].tolist(), *set_apart, *_rows_with_words(batch, rows)}):
        if row >= len(batch) or not is_row[row] or row == rows[-1]:
            continue
        cells = [cell.strip() for cell in batch.row(row)]
        if any(is_value(cell) or style(cell) == "code" for cell in cells):
            continue
        at = int(np.searchsorted(rows, row))
        above, below = (
            _columns(batch, some) for some in (rows[max(at - _NEIGHBOURS, 0) : at], rows[at + 1 :][:_NEIGHBOURS])
        )
        if at and _starts_table(cells, batch.layout.names, above, below, row in set_apart):
            raise FileError(
                f"line {batch.lines[row]} starts a second table: {quoted(batch.raw(row))}. Have each table sent in its "
                "own file, or leave lines out with format.skip or format.skip_footer (0 if these are rows)."
            )
        if rejects_doubtful and at + 2 < len(rows) and _heads_values(cells, above, below):
            reasons[row] = _NOT_A_ROW
    return reasons


def _is_title(cells: list[str], usual: list[str]) -> bool:
    return sum(map(bool, cells)) == 1 < sum(map(bool, usual)) and not any(map(is_value, cells))


def _columns(batch: TextBatch, rows: np.ndarray) -> list[list[str]]:
    return [[cell.strip() for cell in column.take(rows).to_pylist() if cell] for column in batch.columns]


def _rows_with_words(batch: TextBatch, rows: np.ndarray) -> list[int]:
    """A quick search for rows that could be a header: with a word among digits, or with the first name again."""
    found = _rows_holding(batch.columns[0], batch.layout.names[0])[:_MOST_SUSPECTS]
    if not len(rows):
        return found
    with_digits = (column for column in batch.columns[:30] if is_value(column[rows[0]].as_py() or ""))
    if (column := next(with_digits, None)) is not None:
        offsets, data = parts(column)
        if data.max() >= ord("A"):
            words = np.flatnonzero((data.take(offsets[:-1], mode="clip") >= ord("A")) & present(column))
            found += words[:_MOST_SUSPECTS].tolist()
    return found


def _holds_values(column: list[str]) -> bool:
    return bool(column) and all(map(is_value, column))


def _starts_table(
    cells: list[str], names: tuple[str, ...], above: list[list[str]], below: list[list[str]], is_set_apart: bool
) -> bool:
    """Whether a row of words is the header of other rows than those above it. Two signs must say so."""
    filled = [at for at, cell in enumerate(cells) if cell and not NO_VALUE.fullmatch(cell)]
    if len({cells[at] for at in filled}) < 2:
        return False
    is_over_values = any(_holds_values(above[at]) for at in filled)
    changes_kinds = any(
        len(old) > 1 and _holds_values(new) and not any(map(is_value, old))
        for old, new in zip(above, below, strict=True)
    )
    named = _count_names([cells[at] for at in filled if cells[at] not in above[at] + below[at]], names)
    if is_set_apart:
        styles = {style(cells[at]) for at in filled}
        is_styled_as_header = styles == set(map(style, names)) and not any(
            style(cell) in styles for old in above for cell in old
        )
        return is_over_values or changes_kinds or is_styled_as_header or named > 0
    return is_over_values + changes_kinds + (named * 2 > len(filled)) > 1


def _count_names(cells: list[str], names: tuple[str, ...] = ()) -> int:
    return sum(is_usual_name(cell) or name_key(cell) in map(name_key, names) for cell in cells)


def _heads_values(cells: list[str], above: list[list[str]], below: list[list[str]]) -> bool:
    """Whether a row of words gives units or names for the values below it, and is not a row with a word in it."""
    filled = [at for at, cell in enumerate(cells) if cell]
    over_values = [cells[at] for at in filled if _holds_values(below[at])]
    words = {cell for cell in over_values if _UNIT.fullmatch(cell) or not NO_VALUE.fullmatch(cell)}
    texts = [at for at in filled if not _holds_values(below[at])]
    is_like_rows = not texts or any(
        style(cells[at]) in map(style, above[at] + below[at] * (len(above[at]) < 2)) for at in texts
    )
    if words and (not is_like_rows or _count_names([cells[at] for at in filled]) * 2 > len(filled)):
        return True
    if any(above):
        return False
    is_label_free = not texts and (bool(words) or (len(over_values) > 1 and not all(cells)))
    return is_label_free or len(words) > 1 or any(map(_UNIT.fullmatch, words))
