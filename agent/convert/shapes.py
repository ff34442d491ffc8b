"""A column's values, grouped by how they are spelled.

A shape is a value with each digit turned into 9. A column of any length has few shapes, so each is read once in Python,
and what that tells is applied to all its values at once.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from agent.model.strings import Bytes, Mask, Numbers, parts, present, with_bytes

_NINES = bytes.maketrans(b"012345678", b"9" * 9)
LONGEST = 400  # no longer text is a number or a date


class Converted(NamedTuple):
    values: pa.Array
    problems: dict[int, str]  # by row: the rest of a sentence that begins with the value


class Group:
    """The values of one shape."""

    def __init__(self, values: pa.Array, shape: str, count: int, codes: Numbers | None = None, code: int = 0) -> None:
        self.shape, self.count = shape, count
        self._values, self._codes, self._code = values, codes, code

    @cached_property
    def rows(self) -> Numbers:
        return np.flatnonzero(present(self._values) if self._codes is None else self._codes == self._code)

    @cached_property
    def strings(self) -> pa.Array:
        return self._values if self.count == len(self._values) else self._values.take(self.rows)

    @cached_property
    def matrix(self) -> Bytes:
        """A row of bytes for each value."""
        return parts(self._values if self._codes is None else self.strings)[1].reshape(self.count, -1)

    def number(self, positions: tuple[int, ...]) -> Numbers:
        """What the digits at these positions spell, in each value."""
        total = np.zeros(self.count, np.int64)
        for position in positions:
            total *= 10
            total += self.matrix[:, position] & 15
        return total

    def nonzero(self, positions: tuple[int, ...]) -> Mask:
        found: Mask = (self.matrix[:, positions] != ord("0")).any(axis=1)
        return found


def groups(values: pa.Array, keep_first_zero: bool = False) -> Iterator[Group]:
    count = len(values) - values.null_count
    if not count:
        return
    offsets, data = parts(values)
    shapes = np.frombuffer(bytearray(data).translate(_NINES), np.uint8)
    if keep_first_zero:
        firsts = first_digits(values)
        shapes[firsts[data[firsts] == ord("0")]] = ord("0")
    size = int((offsets[1:] - offsets[:-1]).max())
    if size * count == len(data) and np.array_equal(shapes[size:], shapes[:-size]):
        yield Group(values, shapes[:size].tobytes().decode(), count)
        return
    encoded = with_bytes(values, shapes).dictionary_encode()
    codes = (encoded.indices.fill_null(len(encoded.dictionary)) if values.null_count else encoded.indices).to_numpy()
    for code, (shape, size) in enumerate(
        zip(encoded.dictionary.to_pylist(), np.bincount(codes).tolist(), strict=False)
    ):
        yield Group(values, shape, size, codes, code)


def first_digits(values: pa.Array) -> Numbers:
    """Where each value's first byte is, past a minus sign, among the bytes of them all."""
    offsets, data = parts(values)
    starts = offsets[:-1][present(values)] if values.null_count else offsets[:-1]
    firsts: Numbers = np.minimum(starts + (data.take(starts) == ord("-")), len(data) - 1)
    return firsts


def digit_positions(found: re.Match[str], name: str) -> tuple[int, ...]:
    """Where a match's group has its digits, in bytes."""
    start, end = found.span(name) if name in found.re.groupindex else (0, 0)
    text = found.string
    return tuple(len(text[:at].encode()) for at in range(start, end) if text[at] in "09")


def cast(values: pa.Array, type: pa.DataType) -> pa.Array | None:
    """Arrow's own conversion, or None if any value is not for it."""
    try:
        if len(values) > 4000:
            values.slice(0, 100).cast(type)  # a cast runs on past failures, and each is slow
        return values.cast(type)
    except pa.ArrowInvalid:
        return None
