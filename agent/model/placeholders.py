"""Filling `{name}` and `{date:%Y}` into settings. Only known words are filled, so other braces stay as typed."""

import os
import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path

PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)(?::([^{}]*%[^{}]*))?\}")
Values = Mapping[str, object]


def words(template: str) -> set[str]:
    return {found[1] for found in PLACEHOLDER.finditer(template)}


def spell(found: re.Match[str], values: Values) -> str:
    if found[1] not in values:
        return found[0]
    value = values[found[1]]
    if isinstance(value, date):
        return value.strftime(found[2] or "%Y-%m-%d")
    return "" if value is None else str(value)


def fill(template: str, values: Values) -> str:
    return PLACEHOLDER.sub(lambda found: spell(found, values), template)


def fill_path(template: Path, values: Values) -> Path:
    """Like `fill`, but a value from a file's name stays within one folder name, so it cannot climb out."""
    text = str(template)
    if "{" not in text:
        return template

    def one_name(found: re.Match[str]) -> str:
        spelled = spell(found, values)
        if found[1] not in values or isinstance(values[found[1]], date):
            return spelled
        return re.sub(r"[/\\:\0]", "_", spelled) if spelled.strip(". ") else "_"

    return Path(PLACEHOLDER.sub(one_name, text))


def regex_of(template: str) -> str:
    """Matches what `fill_path` can make of a template that has forward slashes."""

    def any_value(part: re.Match[str]) -> str:
        if not part[1]:
            return re.escape(part[0])
        if part[1] != "date":
            return "[^/]+"
        fields = re.findall("%.|.", part[2] or "%Y-%m-%d")
        return "".join(r"\d+" if f[1:] in tuple("YymdjHMS") else "[^/]+" if f[1:] else re.escape(f) for f in fields)

    return re.sub(f"{PLACEHOLDER.pattern}|.", any_value, template)


def fixed_part(template: Path) -> Path:
    """The folder that every filling of the template lies in."""
    found = PLACEHOLDER.search(str(template))
    return Path(os.path.dirname(str(template)[: found.start()])) if found else template
