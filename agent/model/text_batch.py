"""A file's rows before they have types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agent.model.entries import Reject


@dataclass(frozen=True, slots=True)
class Layout:
    type: Literal["csv", "fixed", "excel"]
    names: tuple[str, ...]  # one for each field, as the header spells it; empty where there is none
    header: bool
    skip: int  # lines above the header, or above the first row
    delimiter: str | None = None  # None in a file of one column
    quote: str = ""
    escape: str = ""
    spare: int = 0  # empty fields that trailing delimiters add to each row
    sheet: str | None = None


@dataclass(frozen=True, slots=True)
class TextBatch:
    layout: Layout
    columns: Sequence[pa.Array]  # strings, one array for each of the layout's names; an empty field is null
    lines: NDArray[np.int64]  # the line on which each row starts
    raw: Callable[[int], str]  # a row's text in the file, by its index
    rejects: list[Reject] = field(default_factory=list)
    member: str | None = None
    trailer: Sequence[str] | None = None  # its fields, on the last batch of a file or a zip's member
    index: int = 0  # counts through the whole file

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, index: int) -> list[str]:
        return [column[index].as_py() or "" for column in self.columns]
