"""Fixed-width text. Widths count characters, not bytes."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import pyarrow.compute as pc

from agent.config.format import Format
from agent.model.entries import Reject
from agent.model.errors import FileError
from agent.model.strings import from_parts
from agent.model.text_batch import Layout, TextBatch
from agent.read.blocks import MAX_CELLS, Blocks, line_ends
from agent.read.cells import trimmed
from agent.read.delimited import NO_TABLE
from agent.read.header import RULE, SAMPLE_ROWS, Expected, Start, find_start, header_under_titles, refuse_doubt


def cut_line(line: bytes, format: Format) -> list[str]:
    text = line.decode()
    return [text[start:end].strip() for start, end in pairwise([0, *accumulate(format.widths or ())])]


def read_fixed(blocks: Blocks, format: Format, expected: Expected) -> Iterator[TextBatch]:
    data = blocks.next()
    skip = format.skip or 0
    bounds = [0, *line_ends(data)[: skip + SAMPLE_ROWS].tolist()]
    rows = [cut_line(data[start:end], format) for start, end in pairwise(bounds[skip : skip + SAMPLE_ROWS])]
    if not any(map(any, rows)):
        raise FileError(NO_TABLE)
    start = _find_start(rows, format, expected)
    refuse_doubt(rows, start)
    names = tuple(rows[start.row]) if start.header else ("",) * len(rows[0])
    layout = Layout("fixed", names, start.header, skip + start.row)
    first = layout.skip + start.header
    if start.header and RULE.match(data, bounds[first]):
        first += 1
    blocks.line += first
    data = data[bounds[first] :]
    while True:
        yield _cut_block(data, blocks, layout, format)
        if blocks.ended:
            return
        data = blocks.next()


def _find_start(rows: list[list[str]], format: Format, expected: Expected) -> Start:
    known = next((index for index, row in enumerate(rows) if expected.matches(row) > 1), None)
    if (
        format.skip is None
        and format.header is not False
        and (titles := header_under_titles(rows) if known is None else known)
    ):
        return Start(titles, True)
    return find_start(rows, format.model_copy(update={"skip": 0}), expected)


def _cut_block(data: bytes, blocks: Blocks, layout: Layout, format: Format) -> TextBatch:
    codes = np.frombuffer(data, np.uint8)
    bounds = np.concatenate(([0], line_ends(data)))
    lines = np.arange(len(bounds) - 1) + blocks.line
    blocks.line += len(lines)
    starts, ends = bounds[:-1], bounds[1:] - 1
    ends -= (ends > starts) & (codes[ends - 1] == 13) & (codes[ends] == 10)
    edges = np.array([0, *accumulate(format.widths or ())])
    if len(lines) * len(edges) > MAX_CELLS:
        starts, ends, lines = (each[ends > starts] for each in (starts, ends, lines))
    cuts = starts[:, None] + edges
    lengths = ends - starts
    if not data.isascii():
        # Each continuation byte before a cut moves that cut on by one.
        extra = np.flatnonzero(codes.view(np.int8) < -64)
        line = np.searchsorted(starts, extra, "right") - 1
        per_line = np.bincount(line, minlength=len(lines))
        earlier = np.arange(len(extra)) - (np.cumsum(per_line) - per_line)[line]
        edge = np.searchsorted(edges, extra - starts[line] - earlier)
        moved = np.bincount(line * (len(edges) + 1) + edge, minlength=len(lines) * (len(edges) + 1))
        cuts += moved.reshape(-1, len(edges) + 1).cumsum(axis=1)[:, :-1]
        lengths -= per_line
    np.minimum(cuts, ends[:, None], out=cuts)

    def text_of(row: int) -> str:
        return data[starts[row] : ends[row]].decode()

    rejects = []
    keep = np.ones(len(lines), np.bool_)
    is_short = (lengths <= edges[-2]) & (format.short_rows == "reject")
    for row in np.flatnonzero(is_short | (lengths > edges[-1])).tolist():
        if is_short[row] or data[cuts[row, -1] : ends[row]].strip():
            keep[row] = False
            advice = 'Set format.short_rows = "pad" to fill it with nulls' if is_short[row] else "Check format.widths"
            reason = f"the row has {lengths[row]} characters instead of {edges[-1]}. {advice}"
            if text_of(row).strip():
                rejects.append(Reject(int(lines[row]), None, reason, text_of(row)))
    rows = np.flatnonzero(keep)
    cells = from_parts(np.append(cuts.ravel(), len(data)), data)
    columns = [pc.take(cells, rows * len(edges) + at, boundscheck=False) for at in range(len(edges) - 1)]
    columns = [trimmed(column, always=True) for column in columns]
    return TextBatch(layout, columns, lines[rows], lambda index: text_of(rows[index]), rejects)
