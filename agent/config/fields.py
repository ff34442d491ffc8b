"""The kinds of value that settings take."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from agent.model.units import parse_duration


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    base = (info.context or {}).get("base", ".")
    return Path(os.path.abspath(os.path.join(base, os.path.expanduser(path))))


def _not_blank(path: object) -> object:
    if path == "":
        raise ValueError("this is empty. Give a path, or remove the key")
    return path


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Duration = Annotated[float, Field(ge=0), BeforeValidator(lambda v: parse_duration(v) if isinstance(v, str) else v)]
Interval = Annotated[Duration, Field(gt=0)]
Place = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(_beside_config)]
Texts = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Secret = Annotated[str | None, Field(repr=False)]
