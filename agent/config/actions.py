"""`[[jobs.X.actions]]` and `expect`: what follows a file, or its absence."""

import re
from collections.abc import Container
from datetime import date, time
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, field_validator, model_validator

from agent.config.fields import Interval, Place, Secret, Section, as_list
from agent.model.placeholders import words

Trigger = Literal["seen", "loaded", "failed", "held", "late"]
_DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


class Export(Section):
    query: str
    to: Place
    sheet: str = "Sheet1"

    @field_validator("to")
    @classmethod
    def _has_a_known_form(cls, to: Path) -> Path:
        if to.suffix.lower() not in (".xlsx", ".csv"):
            raise ValueError("end the file's name in .xlsx or .csv")
        return to

    @field_validator("sheet")
    @classmethod
    def _suits_excel(cls, sheet: str) -> str:
        if not re.fullmatch(r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')", sheet):
            raise ValueError("Excel takes 1 to 31 characters, without [ ] : * ? / \\ and with no ' at either end")
        return sheet


class Action(Section):
    on: Annotated[tuple[Trigger, ...], BeforeValidator(as_list)] = ()  # unset: loaded, or seen without a table
    run: tuple[str, ...] | None = Field(default=None, min_length=1)
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    notify: Secret = None
    export: Export | None = None
    timeout: Interval = 600
    retries: NonNegativeInt = 2

    @property
    def kind(self) -> str:
        return "run" if self.run else "notify" if self.notify else "export"

    @field_validator("run")
    @classmethod
    def _names_its_program(cls, argv: tuple[str, ...]) -> tuple[str, ...]:
        if not argv[0] or words(argv[0]):
            raise ValueError("the first item is the program. Name it in full, without placeholders")
        return argv

    @field_validator("notify")
    @classmethod
    def _is_a_url(cls, url: str) -> str:
        if not re.match(r"\w+://", url):
            raise ValueError("write it as an Apprise URL, such as mailto://..., slack://... or json://host/path")
        return url

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(map(bool, (self.run, self.notify, self.export))) != 1:
            raise ValueError("set exactly one of run, notify and export")
        return self


class Expect(Section):
    by: time
    days: Annotated[frozenset[int], Field(min_length=1)] = frozenset(range(5))  # 0 is Monday
    holidays: str | None = None
    name_date: Literal["today", "yesterday", "any"] | None = None

    def is_business_day(self, day: date) -> bool:
        return day.weekday() in self.days and not (self.holidays and day in _holiday_calendar(self.holidays))

    @field_validator("by", mode="before")
    @classmethod
    def _pad_hour(cls, by: object) -> object:
        return by.zfill(5) if isinstance(by, str) else by

    @field_validator("days", mode="before")
    @classmethod
    def _read_days(cls, days: object) -> set[int]:
        spans = days if isinstance(days, list) else str(days).split(",")
        chosen: set[int] = set()
        for span in spans:
            ends = [end.strip()[:3] for end in str(span).lower().split("-")]
            if len(ends) > 2 or set(ends) - set(_DAYS):
                raise ValueError(f'"{span}" is not a day or a range of days. Write it like "mon-fri" or "mon,wed"')
            first, last = _DAYS.index(ends[0]), _DAYS.index(ends[-1])
            chosen.update((first + step) % 7 for step in range((last - first) % 7 + 1))
        return chosen

    @field_validator("holidays")
    @classmethod
    def _is_a_calendar(cls, code: str) -> str:
        _holiday_calendar(code)
        return code


@cache
def _holiday_calendar(code: str) -> Container[date]:
    """The days off of a country ("US"), a part of one ("DE-BY") or an exchange ("NYSE")."""
    import holidays

    country, _, part = code.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=part or None)
    except NotImplementedError:
        raise ValueError(f'"{code}" is not a holiday calendar. Write it like "US", "DE-BY" or "NYSE"') from None
