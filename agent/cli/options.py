"""Flags that several commands share."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from agent.model.errors import ConfigError
from agent.model.units import parse_duration

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="PATH", help="Default: $AGENT_CONFIG, ./agent.toml, ./conf/agent.toml."),
]
JobsOption = Annotated[list[str] | None, typer.Option("--job", metavar="NAME", help="Only this job. May be repeated.")]
JobOption = Annotated[str | None, typer.Option("--job", metavar="NAME", help="The job, where several could be meant.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FileArgument = Annotated[str, typer.Argument(metavar="FILE", help="A path, or a name as the ledger has it.")]
ImportArgument = Annotated[int, typer.Argument(metavar="ID", help="An import's id, from `agent history`.")]


def duration(flag: str, text: str | None) -> float | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise ConfigError(f"{flag}: {error}.") from None


def day(flag: str, text: str | None) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise ConfigError(f'{flag}: "{text}" is not a date. Write it like 2027-01-04.') from None
