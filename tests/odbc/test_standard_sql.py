"""The SQL for an unknown database, tried on one where DDL is part of a transaction and on one where it commits."""

import pytest


@pytest.fixture(params=["odbc_postgresql", "odbc_mariadb"])
def database(request):
    database = request.getfixturevalue(request.param)
    database.url += ";AgentSQL=standard"
    return database


def test_a_file_loads_once_into_a_made_table(on_each):
    on_each.job()
    on_each.drop("a.csv", "id,price,day,note\n1,1234567890123456.25,2027-01-04,Zoë\n2,,,\n")
    on_each.once()
    on_each.drop("b.csv", "id,price,day,note,more\n3,0.50,2027-01-05,x,y\n")
    assert on_each.once().files("file.loaded") == ["b.csv"]
    assert on_each.database.rows("orders", "id, price, day, note, more") == [
        ("1", "1234567890123456.25", "2027-01-04", "Zoë", None),
        ("2", None, None, None, None),
        ("3", "0.5", "2027-01-05", "x", "y"),
    ]
    assert [entry["file_name"] for entry in on_each.agent("history", "--json").json] in (
        ["a.csv", "b.csv"],
        ["b.csv", "a.csv"],
    )


def test_a_refused_row_is_found_and_no_stage_is_left(on_each):
    database = on_each.database
    database.create("orders", "id integer PRIMARY KEY", "code varchar(3)")
    here = "current_schema"
    if database.name == "odbc_mariadb":
        here = "DATABASE()"
        database.create("agent_stage_0123456789abcdef", "n integer")  # as a killed agent leaves it
    on_each.job(max_rejects=2)
    on_each.drop("a.csv", "id,code\n1,a\n1,b\n2,long\n3,c\n")
    on_each.once()
    assert database.rows("orders") == [("1", "a"), ("3", "c")]
    assert database.column("file_import_reject", "line") == ["3", "4"]
    tables = database.column(f"information_schema.tables WHERE table_schema = {here}", "table_name")
    assert "orders" in tables and not [name for name in tables if name.startswith("agent_stage")]


@pytest.mark.parametrize("database", ["odbc_postgresql"], indirect=True)
def test_upsert_merges(on_each):
    on_each.job(mode="upsert", key=["sku"])
    for name, rows in [("a.csv", "a,1\nb,2\n"), ("b.csv", "b,3\nc,4\n")]:
        on_each.drop(name, "sku,qty\n" + rows)
        on_each.once()
    assert on_each.database.rows("orders", "sku, qty") == [("a", "1"), ("b", "3"), ("c", "4")]
