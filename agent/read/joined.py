"""Small delimited files with one header, read as a single block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.config.format import Format
from agent.model.batches import Source
from agent.model.strings import Numbers
from agent.model.text_batch import TextBatch
from agent.read.blocks import all_in_utf8, line_ends
from agent.read.delimited import Parser
from agent.read.dialect import find_layout
from agent.read.header import RULE, Expected
from agent.read.intruders import tidy
from agent.read.kinds import file_type, packing
from agent.read.totals import any_ends_in_footer


class Joined(NamedTuple):
    sources: Sequence[Source]
    batch: TextBatch
    counts: list[int]  # rows of each file
    line_shifts: Numbers  # what to take from the batch's lines to get each file's own


def read_joined(sources: Sequence[Source], format: Format, expected: Expected) -> Joined | None:
    """None unless each file is sure to give the same rows when it is read alone."""
    if format.skip or format.skip_footer or format.trailer:
        return None
    texts = []
    for source in sources:
        if packing(source.name) or file_type(source.name, format) != "csv":
            return None
        with source.open() as stream:
            texts.append(stream.read())
    texts = [text if text.endswith(b"\n") else text + b"\n" for text in all_in_utf8(texts, format.encoding)]
    found = find_layout(texts[0], format, expected)
    if found is None:
        return None
    layout, start = found
    header = texts[0][:start]
    # The layout must follow from the header or the settings alone, not from the first file's rows.
    is_sure = expected.matches(layout.names) if layout.header else format.header is False and format.delimiter
    is_usual = layout.delimiter and layout.quote == (format.quote or '"') and layout.escape == (format.escape or "")
    if layout.skip or layout.spare or not is_sure or not is_usual or not all(text.startswith(header) for text in texts):
        return None
    if any(RULE.match(text, start) for text in texts):
        return None
    data = b"".join(memoryview(text)[start:] for text in texts)
    if b"\x1a" in data or (format.escape is None and b"\\" in data and b'\\"' in data):
        return None
    if format.quote is None and _opens_with_apostrophe(data, layout.delimiter or ""):
        return None
    parsed, _, rest = Parser(layout, format).parse(data, 0)
    batch = tidy(parsed, format)
    if rest or batch.rejects or len(batch) != len(parsed) or not len(batch):
        return None
    starts = np.cumsum([0, *(len(text) - start for text in texts[:-1])])
    first_lines = np.searchsorted(line_ends(data), starts, "right")
    first_rows = np.searchsorted(batch.lines, first_lines)
    counts = np.diff(first_rows, append=len(batch))
    if not counts.all() or (batch.lines[first_rows] != first_lines).any():
        return None
    if format.skip_footer is None and any_ends_in_footer(batch, first_rows, first_rows + counts):
        return None
    return Joined(sources, batch, counts.tolist(), first_lines - len(line_ends(header)) - 1)


def _opens_with_apostrophe(data: bytes, delimiter: str) -> bool:
    """Whether any field does, so that its file might be quoted with them."""
    if b"'" not in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    before = codes[np.flatnonzero(codes == ord("'")) - 1]
    return bool(((before == delimiter.encode()[-1]) | (before == ord("\n"))).any())
