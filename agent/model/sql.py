"""The SQL that users write in a config: table names, and statements with placeholders."""

import re
from collections.abc import Callable

from agent.model.placeholders import PLACEHOLDER, Values, fill, spell

_NAME_PART = r'"(?:[^"]|"")+"|\[[^\]]+\]|`[^`]+`|[^."\[\]`]+'
_TEXT = r"""--[^\n]*|/\*.*?\*/|"[^"]*"|(?:\b[Nn])?'(?P<literal>(?:[^']|'')*)'"""
_TEXT_OR_PLACEHOLDER = re.compile(rf"{_TEXT}|\{{[^{{}}]*\}}", re.DOTALL)


def split_table_name(text: str) -> tuple[str | None, str]:
    """The schema and name in `sales.orders`, `[sales].[Order Lines]` or `"a.b"`."""
    found = re.fullmatch(rf"(?:({_NAME_PART})\.)?({_NAME_PART})", text.strip())
    if not found or "\0" in text:
        raise ValueError(f'"{text}" is not a table name. Write it like "orders" or "sales.orders"')

    def unquote(part: str) -> str:
        return part[1:-1].replace('""', '"') if part[0] in '"[`' else part.strip()

    return found[1] and unquote(found[1]), unquote(found[2])


def table_identity(text: str) -> str:
    """The same for `orders`, `dbo.Orders` and `"public"."orders"`, so respelling a table never reloads its files."""
    schema, name = split_table_name(text.lower())
    return name if schema in (None, "public", "dbo", "main") else f"{schema}.{name}"


def without_text(sql: str) -> str:
    """The statement less its comments, strings and quoted names."""
    return re.sub(_TEXT, " ", sql, flags=re.DOTALL)


def fill_sql(sql: str, values: Values, literal: Callable[[str], str]) -> str:
    """Puts values in as literals, whether the user wrote `{name}`, `'{name}'` or `'from {name}'`."""

    def replace(token: re.Match[str]) -> str:
        if token["literal"]:
            text = token["literal"].replace("''", "'")
            filled = fill(text, values)
            return token[0] if filled == text else literal(filled)
        found = PLACEHOLDER.fullmatch(token[0])
        if not found or found[1] not in values:
            return token[0]
        value = values[found[1]]
        return "NULL" if value is None else str(value) if isinstance(value, int) else literal(spell(found, values))

    return _TEXT_OR_PLACEHOLDER.sub(replace, sql)
