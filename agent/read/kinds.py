"""What a file's name says of its kind."""

from typing import Literal

from agent.config.format import Format

PACKINGS = {"gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "zst": "zstd", "zstd": "zstd", "zip": "zip"}
_WORKBOOKS = ("xlsx", "xlsm", "xlsb", "xls", "ods")


def packing(name: str) -> str | None:
    return PACKINGS.get(name.rpartition(".")[2].lower())


def file_type(name: str, format: Format) -> Literal["csv", "fixed", "excel"]:
    if format.type:
        return format.type
    inner = name.rpartition(".")[0] if packing(name) else name
    if inner.rpartition(".")[2].lower() in _WORKBOOKS:
        return "excel"
    return "fixed" if format.widths else "csv"


def is_plain_text(name: str, format: Format) -> bool:
    """Whether the file's last byte tells if it ends in mid-line."""
    return not packing(name) and file_type(name, format) != "excel"
