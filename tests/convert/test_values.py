from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from agent.convert.values import Style, convert
from agent.model.columns import ColumnType, Kind, parse_type

MONEY = parse_type("decimal(8,2)")
COMMA, DAY_FIRST, BERLIN = Style(mark=","), Style(order="day"), Style(zone="Europe/Berlin")


def converted(text, type, style):
    """The value or the problem. Alone it may take Arrow's cast, and beside a bad value it cannot: both must agree."""
    type = parse_type(type) if isinstance(type, str) else type
    results = []
    for texts in ([text], [None, text, "\0?"]):
        values, problems = convert(pa.array(texts, pa.string()), type, style or Style())
        at = texts.index(text)
        results.append((problems[at], None) if at in problems else (None, values[at].as_py()))
    assert results[0] == results[1]
    return results[0]


def textual(name, **limits):
    return replace(parse_type(name), textual=True, **limits)


@pytest.mark.parametrize(
    ("text", "type", "style", "value"),
    [
        ("12.0", "integer", None, 12),
        ("+007", "integer", None, 7),
        ("1,234,567", "integer", None, 1234567),
        ("12,34,567", "integer", None, 1234567),
        ("1.234", "integer", COMMA, 1234),
        ("1.2E+3", "integer", None, 1200),
        ("-9223372036854775808", "integer", None, -(2**63)),
        ("0" * 30 + "5", "integer", None, 5),
        ("255", ColumnType(Kind.INTEGER, bits=8, unsigned=True), None, 255),
        ("1.500000", MONEY, None, Decimal("1.5")),
        ("($1,200.50)", MONEY, None, Decimal("-1200.5")),
        ("1'200.50-", MONEY, None, Decimal("-1200.5")),
        ("−1\u202f200,5 €", MONEY, COMMA, Decimal("-1200.5")),
        ("EUR 1.200,50", MONEY, COMMA, Decimal("1200.5")),
        (",5", MONEY, COMMA, Decimal("0.5")),
        ("0.25", "decimal(2,2)", None, Decimal("0.25")),
        ("25e-2", MONEY, None, Decimal("0.25")),
        ("-001200.50", textual("decimal"), None, "-1200.50"),
        ("1.2300", textual("decimal(8,2)"), None, "1.23"),
        ("1" * 50 + ".5", "decimal", None, "1" * 50 + ".5"),
        ("1200000", textual("decimal", significant=2), None, "1200000"),
        ("0.10000000000000001", "float", None, 0.1),
        ("1,5e10", "float", COMMA, 1.5e10),
        ("Yes", "boolean", None, True),
        ("fAlse ", "boolean", None, False),
        ("20270104", "date", None, date(2027, 1, 4)),
        ("2027/1/4", "date", None, date(2027, 1, 4)),
        ("4.1.2027", "date", DAY_FIRST, date(2027, 1, 4)),
        ("01/04/2027", "date", Style(order="month"), date(2027, 1, 4)),
        ("04-JAN-2027", "date", None, date(2027, 1, 4)),
        ("Monday, January 4th, 2027", "date", None, date(2027, 1, 4)),
        ("2028-02-29 00:00:00", "date", None, date(2028, 2, 29)),
        ("04/01/27", "date", Style(format="%d/%m/%y"), date(2027, 1, 4)),
        ("2027-04-01", "date", Style(format="%Y-%d-%m"), date(2027, 1, 4)),
        ("2027035", "date", Style(format="%Y%j"), date(2027, 2, 4)),
        ("2027-01-04", "date", Style(format="%d/%m/%Y"), date(2027, 1, 4)),
        ("04/01/2027 6:30", "timestamp", Style(format="%d/%m/%Y"), datetime(2027, 1, 4, 6, 30)),
        ("4/1/2027 12:05 AM", "timestamp", DAY_FIRST, datetime(2027, 1, 4, 0, 5)),
        ("1960-01-04T06:30:00.2500000", "timestamp", None, datetime(1960, 1, 4, 6, 30, 0, 250000)),
        ("2027-07-04T06:30:00Z", "timestamp", BERLIN, datetime(2027, 7, 4, 8, 30)),
        ("2027-03-28 03:30:00", "timestamptz", BERLIN, datetime(2027, 3, 28, 1, 30, tzinfo=UTC)),
        ("2027-01-04 06:30:00-0530", "timestamptz", None, datetime(2027, 1, 4, 12, tzinfo=UTC)),
        ("2027-01-04T06:30:00.250+01:00", textual("timestamptz"), None, "2027-01-04 05:30:00.25+00:00"),
        ("2027-01-04 06:30-03:30", textual("timestamptz", keeps_offset=True), None, "2027-01-04 06:30:00-03:30"),
        ("0001-01-01T00:00:10", textual("timestamp"), None, "0001-01-01 00:00:10"),
        ("2027-01-04 06:30:00.1234567", textual("timestamp", scale=7), None, "2027-01-04 06:30:00.1234567"),
        ("2027-01-04 06:30:00.997", textual("timestamp", tick="1/300 s"), None, "2027-01-04 06:30:00.997"),
        ("6:30 pm", "time", None, time(18, 30)),
        ("6:30:00.5", textual("time"), None, "06:30:00.5"),
        ("{" + "AB" * 16 + "}", "uuid", None, "abababab-abab-abab-abab-abababababab"),
        ("é😀", "text(2)", None, "é😀"),
    ],
)
def test_spellings(text, type, style, value):
    assert converted(text, type, style) == (None, value)


@pytest.mark.parametrize(
    ("text", "type", "style", "reason"),
    [
        ("12.5", "integer", None, "not a whole number"),
        ("0x1F", "integer", None, "not a number"),
        ("1,23", "integer", None, "decimal mark"),
        ("€0,123", "integer", None, "format.decimal"),
        ("12 34", "integer", None, "not a number"),
        ("-5-", "integer", None, "not a number"),
        ("5%", "integer", None, "not a number"),
        ("9223372036854775808", "integer", None, "range"),
        ("1e99", "integer", None, "range"),
        ("32768", ColumnType(Kind.INTEGER, bits=16), None, "range"),
        ("-1", ColumnType(Kind.INTEGER, unsigned=True), None, "range"),
        ("1.005", MONEY, None, "more decimals"),
        ("1000000", MONEY, None, "too large"),
        (str(2**128 + 5), MONEY, None, "too large"),
        ("1.5", MONEY, COMMA, "decimal mark"),
        ("11", replace(MONEY, bounds=("-10", "10")), None, "range"),
        ("1.23", textual("decimal", significant=2), None, "2 digits"),
        ("NaN", "float", None, "not a number"),
        ("1e400", "float", None, "rounded"),
        ("9007199254740993", "float", None, "rounded"),
        ("16777217", ColumnType(Kind.FLOAT, bits=32), None, "rounded"),
        ("2", "boolean", None, "true or false"),
        ("2027-02-29", "date", None, "not a real date"),
        ("2027-01-1٣", "date", None, "not a date"),
        ("0000-01-01", "date", None, "not a real date"),
        ("04/01/27", "date", DAY_FIRST, "date_format"),
        ("2027-01-04 06:30", "date", None, "time of day"),
        ("1752-12-31", textual("date", bounds=("1753-01-01", "9999-12-31")), None, "range"),
        ("2027-01-04 24:00:00", "timestamp", None, "not a real"),
        ("2027-01-04 06:30:00.1234567", "timestamp", None, "more precise"),
        ("2027-01-04 06:30:00.5", ColumnType(Kind.TIMESTAMP, scale=0), None, "more precise"),
        ("2027-01-04 06:30:00.001", textual("timestamp", tick="1/300 s"), None, "more precise"),
        ("2027-01-04 06:30:01", textual("timestamp", tick="minute"), None, "more precise"),
        ("2027-01-04 06:30:00Z", "timestamp", None, "timezone"),
        ("2027-01-04 06:30:00", "timestamptz", None, "timezone"),
        ("2027-03-28 02:30:00", "timestamptz", BERLIN, "skipped"),
        ("2027-10-31 02:30:00", "timestamptz", BERLIN, "twice"),
        ("abc", "uuid", None, "UUID"),
        ("abc", "text(2)", None, "3 characters"),
        ("é😀", ColumnType(Kind.TEXT, 2, "utf-16"), None, "3 characters"),
        ("éé", ColumnType(Kind.TEXT, 3, "bytes"), None, "4 bytes"),
        ("Łódź", ColumnType(Kind.TEXT, charset="cp1252"), None, "cp1252"),
        ("a\0b", "text", None, "NUL"),
    ],
)
def test_what_does_not_fit_is_refused(text, type, style, reason):
    assert reason in converted(text, type, style)[0]
