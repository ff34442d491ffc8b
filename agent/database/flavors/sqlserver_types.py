"""SQL Server's types, and what each holds without changing it."""

from dataclasses import replace

from agent.model.columns import ColumnType, Kind

KEY_UNITS = 450  # 900 bytes, the most that any index key takes
_MOST_UNITS = 4000
_UTF8 = 65001
_TIMES = {"time": Kind.TIME, "datetime2": Kind.TIMESTAMP, "datetimeoffset": Kind.TIMESTAMPTZ}
_DECIMAL = ColumnType(Kind.DECIMAL, scale=4, textual=True)
_TIMESTAMP = ColumnType(Kind.TIMESTAMP, textual=True)
_SIMPLE = {
    "tinyint": ColumnType(Kind.INTEGER, bits=8, unsigned=True),
    "smallint": ColumnType(Kind.INTEGER, bits=16),
    "int": ColumnType(Kind.INTEGER, bits=32),
    "bigint": ColumnType(Kind.INTEGER),
    "real": ColumnType(Kind.FLOAT, bits=32),
    "float": ColumnType(Kind.FLOAT),
    "bit": ColumnType(Kind.BOOLEAN),
    "uniqueidentifier": ColumnType(Kind.UUID),
    "date": ColumnType(Kind.DATE, textual=True),
    "money": replace(_DECIMAL, precision=19, bounds=("-922337203685477.5808", "922337203685477.5807")),
    "smallmoney": replace(_DECIMAL, precision=10, bounds=("-214748.3648", "214748.3647")),
    "datetime": replace(_TIMESTAMP, scale=3, tick="1/300 s", bounds=("1753-01-01 00:00:00", "9999-12-31 23:59:59.997")),
    "smalldatetime": replace(_TIMESTAMP, scale=0, tick="minute", bounds=("1900-01-01 00:00:00", "2079-06-06 23:59:00")),
}


def described(name: str, size: int, precision: int, scale: int, code_page: int | None) -> tuple[ColumnType, str]:
    """A type from sys.columns, and its spelling. `size` is in bytes, or -1 for no limit."""
    if name in ("nvarchar", "nchar", "ntext"):
        length = None if size < 0 or name == "ntext" else size // 2
        return ColumnType(Kind.TEXT, length, "utf-16"), f"nvarchar({length or 'max'})"
    if name in ("varchar", "char", "text"):
        length = None if size < 0 or name == "text" else size
        charset = None if code_page == _UTF8 else f"cp{code_page}" if code_page else "ascii"
        return ColumnType(Kind.TEXT, length, "bytes", charset), f"varchar({length or 'max'})"
    if name in ("decimal", "numeric"):
        return replace(_DECIMAL, precision=precision, scale=scale), f"decimal({precision},{scale})"
    if name in _TIMES:
        return _time(_TIMES[name], scale), f"{name}({scale})"
    return _SIMPLE.get(name, ColumnType(Kind.OTHER)), name


def stored_as(wanted: ColumnType, inferred: bool, is_key: bool) -> ColumnType:
    kind, scale = wanted.kind, wanted.scale or 0
    if kind is Kind.DECIMAL and (wanted.precision or 0) <= 38:
        if wanted.precision and not inferred:
            return replace(_DECIMAL, precision=wanted.precision, scale=scale)
        return replace(_DECIMAL, precision=38, scale=10 if wanted.scale is None else scale)
    if kind in _TIMES.values() and not (inferred and scale > 7):
        return _time(kind, 7)
    simple = {Kind.INTEGER: "bigint", Kind.FLOAT: "float", Kind.BOOLEAN: "bit", Kind.DATE: "date"}
    if name := (simple | {Kind.UUID: "uniqueidentifier"}).get(kind):
        return _SIMPLE[name]
    length = wanted.length if kind is Kind.TEXT and not inferred else None
    if is_key:
        length = min(length or KEY_UNITS, KEY_UNITS)
    return ColumnType(Kind.TEXT, length if length and length <= _MOST_UNITS else None, "utf-16")


def text_sql(length: int | None) -> str:
    return f"nvarchar({length if length and length <= _MOST_UNITS else 'max'})"


def respelled(name: str, kind: Kind) -> str | None:
    """What turns the server's text for a value of this kind into the agent's, where they differ."""
    if kind is Kind.BOOLEAN:
        return f"CASE {name} WHEN '1' THEN 'true' WHEN '0' THEN 'false' END"
    if kind is Kind.UUID:
        return f"LOWER({name})"
    if kind not in _TIMES.values():
        return None
    whole = 8 if kind is Kind.TIME else 19
    local, offset = (
        (f"LEFT({name}, LEN({name}) - 7)", f" + RIGHT({name}, 6)") if kind is Kind.TIMESTAMPTZ else (name, "")
    )
    fraction = f"SUBSTRING({local}, {whole + 1}, 8)"
    # LEN does not count spaces at the end, so this drops the last zeros and a point that is left bare.
    return f"LEFT({name}, {whole} + LEN(REPLACE(REPLACE({fraction}, '0', ' '), '.', ' '))){offset}"


def _time(kind: Kind, scale: int) -> ColumnType:
    return ColumnType(kind, scale=scale, textual=True, keeps_offset=kind is Kind.TIMESTAMPTZ)
