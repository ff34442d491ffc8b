"""What a cell looks like. This only tells rows from headers, titles and totals: no stored value comes of it."""

import re

from agent.model.columns import column_name

_CELL = re.compile(
    r"(?P<date>(?:\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d\d?, \d{4}|\d\d?:\d\d)"
    r"(?:[ T:]\d.*| ?[ap]m)?)"
    r"|(?P<number>(?:(?:EUR|USD|GBP|CHF) )?[-+(−$€£¥ ]*[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?[-)$€£¥% ]*(?:EUR|USD|GBP|CHF)?)"
    r"|(?P<flag>true|false)"
    r"|(?P<id>[0-9a-f]{8}-[-0-9a-f]{27}|\S+@\S+\.\w+|https?://\S+|\+?[\d ]*\(?\d{3}\)?[- ]\d{3}-\d{4})",
    re.IGNORECASE,
)
_NAME_WORDS = (
    "id name code type date time number key value status description category title label city country region state "
    "address zip email phone sku item product customer account qty quantity count amount price cost year month "
    "currency iso nr datum betrag menge preis nom montant nombre fecha"
)
_USUAL_NAMES = frozenset(_NAME_WORDS.split())


def cell_kind(cell: str) -> str | None:
    """Roughly what a cell holds: a date, number, flag, id or word."""
    found = _CELL.fullmatch(cell) if len(cell) < 80 else None
    return found.lastgroup if found else "word" if cell else None


def is_value(cell: str) -> bool:
    return cell_kind(cell) not in ("word", None)


def is_usual_name(cell: str) -> bool:
    """Whether it ends in a word that far more headers than values do."""
    return len(cell) < 40 and column_name(cell).rpartition("_")[2] in _USUAL_NAMES


def style(cell: str) -> str:
    """How a word is written. A column's values tend to share that, and so do a header's names."""
    if any(map(str.isdigit, cell)):
        return "code"
    return "lower" if cell.islower() else "upper" if cell.isupper() else "mixed"


def amount(cell: str) -> float:
    found = re.fullmatch(r"(.*?)(?:[.,](\d\d?|\d{4,}))?\D*", cell[:80], re.DOTALL)
    assert found
    size = float(f"0{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}")
    return -size if "-" in cell or "(" in cell else size
