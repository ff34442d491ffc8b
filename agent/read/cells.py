"""Tidying a batch's cells and rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agent.model.batches import Reject
from agent.model.strings import Mask, bitmap, from_parts, parts
from agent.model.text_batch import TextBatch


def trimmed(values: pa.Array, always: bool = False) -> pa.Array:
    """Without spaces and tabs at either end. What is then empty is null."""
    if not always:
        offsets, data = parts(values)
        if not len(data) or data.min() > 32:
            return values
        if data.take(offsets[:-1], mode="clip").min() > 32 and data.take(offsets[1:] - 1).min() > 32:
            return values
    offsets, data = parts(pc.ascii_trim(values, " \t"))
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
