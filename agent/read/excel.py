"""A workbook's sheet as text, with each cell's exact value."""

import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from agent.config.format import Format
from agent.model.entries import Reject
from agent.model.errors import FileError, suggest
from agent.model.text_batch import Layout, TextBatch
from agent.read.delimited import NO_TABLE
from agent.read.header import MAX_TITLES, SAMPLE_ROWS, Expected, field_names, find_start, refuse_doubt
from agent.read.workbook import MAX_WORKBOOK, check_size

_BATCH_CELLS = 100_000
_NEEDS_QUOTES = re.compile('[",\r\n]')


def read_sheet(
    read: Callable[[int], bytes], format: Format, expected: Expected, footer_rows: int, footer: list[list[str]]
) -> Iterator[TextBatch]:
    """Leaves the last rows in `footer`. A line is the sheet's own row number."""
    data = read(MAX_WORKBOOK + 1)
    if not data:
        raise FileError("it is empty (0 bytes). Have it sent again.")
    if len(data) > MAX_WORKBOOK:
        raise FileError(f"it is over {MAX_WORKBOOK >> 20} MB, which is the limit for a workbook. Have it sent as CSV.")
    name, cells = _open(data, format, expected)
    del data
    skip = format.skip or 0
    rows = _without_footer(islice(cells, skip, None), footer_rows, footer)
    head = list(islice(rows, SAMPLE_ROWS))
    sample = [[cell.strip() for cell in row] for row in head]
    if not any(map(any, sample)):
        raise FileError(NO_TABLE)
    start = find_start(sample, format, expected)
    refuse_doubt(sample, start)
    # The table need not begin in column A.
    left = min(next(at for at, cell in enumerate(row) if cell) for row in sample[start.row :] if any(row))
    names = field_names([row[left:] for row in sample], start)[0]
    layout = Layout("excel", names, start.header, skip + start.row, sheet=name)
    rows = chain(head[start.row + start.header :], rows)
    line = layout.skip + start.header + 1
    size = _BATCH_CELLS // len(names) + 1
    while True:
        chunk = list(islice(rows, size))
        yield _batch(chunk, left, line, layout)
        line += len(chunk)
        if len(chunk) < size:
            return


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except (FileError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a panic in the library is no Exception
        if "password" in str(error).lower():
            raise FileError("the workbook is protected by a password. Have it sent without one.") from None
        raise FileError(
            f"it is damaged, or is not an Excel workbook ({error}). Have it sent again, or if it is text, set "
            'format.type = "csv".'
        ) from None


def _open(data: bytes, format: Format, expected: Expected) -> tuple[str, Iterator[list[str]]]:
    if data.lstrip()[:1] == b"<":
        raise FileError("it is an HTML page or XML, not an Excel workbook. Have it sent as .xlsx or CSV.")
    with _damage_named():
        check_size(data, None)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            names = book.sheet_names
            usable = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            choices = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == usable]
            if format.sheet is not None:
                choices = [_chosen(names, format.sheet)]
            best: list[str] = []
            best_merit, rows = (False, False), None
            for name in choices:
                check_size(data, name)
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                if not sheet.height:
                    continue
                # A sheet of notes beside the table is no rival to it.
                head = list(islice(_rows(sheet, "."), MAX_TITLES))
                merit = any(expected.matches(row) > 1 for row in head), any(sum(map(bool, row)) > 1 for row in head)
                if merit > best_merit or not best:
                    best, best_merit, rows = [name], merit, _rows(sheet, format.decimal or ".")
                elif merit == best_merit:
                    best.append(name)
    if rows is None:
        raise FileError(NO_TABLE)
    if len(best) > 1:
        raise FileError(f"it has several sheets with tables ({', '.join(best[:8])}). Set format.sheet to one of them.")
    return best[0], rows


def _chosen(names: list[str], wanted: str | int) -> str:
    if isinstance(wanted, int) and wanted <= len(names):
        return names[wanted - 1]
    for name in names:
        if name.strip().lower() == str(wanted).strip().lower():
            return name
    raise FileError(
        f'it has no sheet "{wanted}", only {", ".join(names[:8])}.{suggest(str(wanted), names)} Check format.sheet.'
    )


def _rows(sheet: Any, mark: str) -> Iterator[list[str]]:
    with _damage_named():
        for cells in sheet.iter_rows(preserve_errors=True):
            yield [cell if cell.__class__ is str else _spelled(cell, mark) for cell in cells]


def _spelled(cell: object, mark: str) -> str:
    if isinstance(cell, float):
        text = repr(cell)
        return (f"{Decimal(text):f}" if "e" in text else text).removesuffix(".0").replace(".", mark)
    if isinstance(cell, CellError):  # by default #N/A would come as an empty cell, and pass for a null
        return cell.value
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell.days < 0)}{hours:02}{(datetime.min + rest).time().isoformat()[2:]}"
    return str(cell)


def _without_footer(rows: Iterator[list[str]], count: int, footer: list[list[str]]) -> Iterator[list[str]]:
    held: deque[list[str]] = deque()
    for row in rows:
        held.append(row)
        while len(held) > count and any(row):
            yield held.popleft()
    footer += [[cell.strip() for cell in row] for row in held if any(row)]


def _batch(rows: list[list[str]], left: int, first_line: int, layout: Layout) -> TextBatch:
    lines = np.arange(first_line, first_line + len(rows))
    rejects = []
    if left and (outside := [at for at, row in enumerate(rows) if any(row[:left])]):
        reason = "the row has a value to the left of the table"
        rejects = [Reject(first_line + at, None, reason, _as_line(rows[at])) for at in outside]
        rows, lines = [row for row in rows if not any(row[:left])], np.delete(lines, outside)
    fields = range(left, left + len(layout.names))
    columns = [pa.array([row[at] or None for row in rows], pa.string()) for at in fields]
    return TextBatch(
        layout, columns, lines, lambda at: _as_line([column[at].as_py() or "" for column in columns]), rejects
    )


def _as_line(cells: list[str]) -> str:
    return ",".join('"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells)
