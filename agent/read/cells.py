"""Tidying a batch's cells and rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agent.model.entries import Reject
from agent.model.strings import Mask, bitmap, from_parts, parts
from agent.model.text_batch import TextBatch


def trimmed(values: pa.Array, always: bool = False) -> pa.Array:
    """Without spaces, no-break spaces and tabs at either end. What is then empty is null."""
    offsets, data = parts(values)
    if not always and (not len(data) or data.view(np.int8).min() > 32):
        return values
    lasts = data.take(offsets[1:] - 1) if len(data) and not always else data
    firsts = data.take(offsets[:-1], mode="clip") if len(data) and not always else data
    may_have_hard_spaces = (lasts == 0xA0).any() or (firsts == 0xC2).any()
    if not always and not may_have_hard_spaces and firsts.min() > 32 and lasts.min() > 32:
        return values
    offsets, data = parts(pc.utf8_trim(values, " \t\xa0") if may_have_hard_spaces else pc.ascii_trim(values, " \t"))
    filled = offsets[1:] > offsets[:-1]
    return from_parts(offsets, data, None if filled.all() else bitmap(filled))


def without(batch: TextBatch, dropped: Mask, reasons: dict[int, str]) -> TextBatch:
    """The batch without some rows. Those with a reason become rejects."""
    rows = np.flatnonzero(~dropped)
    indices, raw = pa.array(rows), batch.raw
    rejects = [Reject(int(batch.lines[row]), None, reason, raw(row)) for row, reason in reasons.items()]
    return replace(
        batch,
        columns=[column.take(indices) for column in batch.columns],
        lines=batch.lines[rows],
        raw=lambda index: raw(int(rows[index])),
        rejects=sorted(batch.rejects + rejects, key=lambda reject: reject.line),
    )


def joined(first: TextBatch, second: TextBatch) -> TextBatch:
    return replace(
        second,
        columns=[pa.concat_arrays(pair) for pair in zip(first.columns, second.columns, strict=True)],
        lines=np.concatenate((first.lines, second.lines)),
        raw=lambda index: first.raw(index) if index < len(first) else second.raw(index - len(first)),
    )
