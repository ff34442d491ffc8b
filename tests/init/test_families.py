import pytest

from agent.model.patterns import Pattern
from agent.operations.families import find_naming, label


@pytest.mark.parametrize(
    ("names", "pattern", "table"),
    [
        (["orders_20260104.csv", "ORDERS_20260105.CSV"], "orders_{date:%Y%m%d}.csv", "orders"),
        (["o_20260104123000.csv.gz"], "o_{date:%Y%m%d}*.csv.gz", "o"),
        (["run_2026-01-04T06-30-00Z.csv"], "run_{date:%Y-%m-%d}T*Z.csv", "run"),
        (["pay 04.01.2026.txt", "pay 14.01.2026.txt"], "pay {date:%d.%m.%Y}.txt", "pay"),
        (["SalesReport-Jan-2026.xlsx", "SalesReport-May-2026.xlsx"], "SalesReport-{date:%b-%Y}.xlsx", "sales_report"),
        (["shop_12_20260104_001.dat", "shop_7_20260104_002.dat"], "shop_*_{date:%Y%m%d}_*.dat", "shop"),
        (["orders_eu_20260104.csv", "orders_us_20260104.csv"], "orders_*_{date:%Y%m%d}.csv", "orders"),
        (["FEED.20260104"], "FEED.{date:%Y%m%d}", "feed"),
        (["close_2026-12.csv"], "close_{date:%Y-%m}.csv", "close"),
        (["batch_12345678.csv"], "batch_*.csv", "batch"),
        (["market.csv"], "market.csv", "market"),
        (["a[b]{c}*.csv"], "a[[]b][{]c}[*].csv", "a_b_c"),
    ],
)
def test_names_give_their_pattern_and_table(names, pattern, table):
    naming = find_naming(names)
    assert (naming.pattern, naming.choices, label(names)) == (pattern, (), table)
    assert all(map(Pattern(pattern).fullmatch, names))


@pytest.mark.parametrize(
    ("name", "forms"), [("a_04012026.csv", ["%d%m%Y", "%m%d%Y"]), ("a_260145.csv", []), ("a_991231.csv", ["%y%m%d"])]
)
def test_an_unproven_date_is_offered_and_not_used(name, forms):
    naming = find_naming([name])
    assert (naming.pattern, list(naming.choices)) == ("a_*.csv", [f"a_{{date:{form}}}.csv" for form in forms])
