"""`[jobs.X.format]` and `[jobs.X.columns]`: how to read a file. What is unset is found from the file."""

import codecs
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from agent.config.fields import Section, Texts
from agent.model.columns import parse_type


class Trailer(Section):
    """The file's last line, whose fields count from 1."""

    starts_with: str | None = None
    count: PositiveInt | None = None
    total: PositiveInt | None = None
    total_of: str | None = None

    @model_validator(mode="after")
    def _total_has_a_column(self) -> Self:
        if (self.total is None) != (self.total_of is None):
            raise ValueError("set total (the trailer's field) and total_of (the column that it sums) together")
        return self


class Format(Section):
    type: Literal["csv", "fixed", "excel"] | None = None
    delimiter: str | None = Field(default=None, min_length=1)
    quote: str | None = Field(default=None, max_length=1)
    escape: str | None = Field(default=None, max_length=1)
    header: bool | None = None
    skip: NonNegativeInt | None = None
    skip_footer: NonNegativeInt | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    encoding: str = "utf-8"
    null_values: Texts = ("",)
    trim: bool = True
    short_rows: Literal["reject", "pad"] = "reject"
    trailer: Trailer | None = None
    widths: tuple[PositiveInt, ...] | None = None
    sheet: str | PositiveInt | None = None
    members: str | None = None

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            codecs.lookup(name)
        except LookupError:
            raise ValueError(f'"{name}" is not an encoding. Try "utf-8", "cp1252" or "utf-16"') from None
        return name


class ColumnRule(Section):
    source: str | PositiveInt | None = Field(default=None, alias="from")
    type: str | None = None
    format: str | None = None
    value: str | None = None

    @field_validator("type")
    @classmethod
    def _is_a_type(cls, name: str) -> str:
        parse_type(name)
        return name

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.source is not None and self.value is not None:
            raise ValueError("set from or value, not both")
        return self
