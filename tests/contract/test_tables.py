"""Values and tables, on every database."""

from decimal import Decimal


def test_a_made_table_loses_nothing(on_each):
    on_each.job()
    on_each.drop(
        "a.csv",
        "Order ID,Zip,Code,Long Id,Amount,Country,Day,At,Paid,Note\n"
        "1,00501,31E4,12345678901234567890123,41877300000000219.37,NA,"
        '2027-01-04,2027-01-04 06:30:00,true,"上海 ""é"" 🙂"\n'
        "2,90210,12E5,5,-0.10,US,0001-01-01,9999-12-31 23:59:59.123456,false,\n",
    )
    on_each.once()
    first, second = on_each.database.rows(
        "orders", "order_id, zip, code, long_id, amount, country, day, at, paid, note"
    )
    assert first == (
        "1", "00501", "31E4", "12345678901234567890123", "41877300000000219.37", "NA",
        "2027-01-04", "2027-01-04 06:30:00", "1", '上海 "é" 🙂',
    )  # fmt: skip
    assert Decimal(second[4]) == Decimal("-0.1")
    assert second[6:] == ("0001-01-01", "9999-12-31 23:59:59.123456", "0", None)


def test_a_users_table_is_matched_by_name_and_keeps_its_defaults(on_each):
    on_each.database.create(
        "orders",
        "n identity",
        "UnitPrice decimal(12,2)",
        "qty smallint",
        "origin varchar(9) DEFAULT 'file'",
        "day date",
    )
    on_each.job()
    on_each.drop("a.csv", "DAY,Qty,unit price\n2027-01-04,3,9.95\n2027-01-05,,-1234567890.12\n")
    on_each.once()
    assert on_each.database.rows("orders") == [
        ("1", "9.95", "3", "file", "2027-01-04"),
        ("2", "-1234567890.12", None, "file", "2027-01-05"),
    ]


def test_what_does_not_fit_is_set_aside_never_rounded_or_cut(on_each):
    on_each.database.create("orders", "id integer NOT NULL", "price decimal(5,2)", "code varchar(3)")
    on_each.job(max_rejects=4)
    on_each.drop("a.csv", "id,price,code\n1,1.25,abc\n2,1.255,a\n3,1000.00,a\n4,1.25,abcd\n,1.25,a\n6,2.75,z\n")
    loaded = on_each.once().events("file.loaded")[0]
    assert (loaded["rows"], loaded["rejects"]) == (2, 4)
    assert on_each.database.column("orders", "id") == ["1", "6"]
    assert on_each.database.rows("file_import_reject", "line, column_name, raw") == [
        ("3", "price", "2,1.255,a"),
        ("4", "price", "3,1000.00,a"),
        ("5", "code", "4,1.25,abcd"),
        ("6", "id", ",1.25,a"),
    ]


def test_a_row_that_the_database_refuses_is_named_by_line(on_each):
    on_each.database.create("orders", "id integer PRIMARY KEY", "qty integer CHECK (qty > 0)")
    rows = [f"{number},1" for number in range(300)]
    rows[100], rows[250] = "100,-5", "7,1"
    on_each.job()
    on_each.drop("a.csv", "id,qty\n" + "\n".join(rows) + "\n")
    assert on_each.once(expect=1).message("file.failed").startswith("a.csv line 102: the database refused it")
    assert on_each.database.count("orders") == 0
    on_each.job(max_rejects="1%")
    import_id = on_each.once().events("file.loaded")[0]["import_id"]
    assert on_each.database.count("orders") == 298
    assert on_each.database.rows(f"file_import_reject WHERE import_id = {import_id}", "line, raw") == [
        ("102", "100,-5"),
        ("252", "7,1"),
    ]


def test_a_made_table_widens_and_gains_columns(on_each):
    on_each.job()
    on_each.drop("a.csv", "id,amount,code,at\n1,10,12,2027-01-04\n")
    on_each.once()
    on_each.drop("b.csv", "id,amount,code,at,note\n2,41877300000000219.375,007,2027-01-05 06:30:00,new\n")
    on_each.once()
    assert on_each.database.rows("orders", "id, amount, code, at, note") == [
        ("1", "10", "12", "2027-01-04 00:00:00", None),
        ("2", "41877300000000219.375", "007", "2027-01-05 06:30:00", "new"),
    ]


def test_types_come_from_the_whole_first_file(on_each):
    on_each.job()
    padding = "x" * 400
    on_each.drop(
        "a.csv", "id,code,note\n" + "".join(f"{number},12,{padding}\n" for number in range(4000)) + "4000,007,y\n"
    )
    on_each.once()
    assert on_each.database.column("orders WHERE id > 3998", "code", "id") == ["12", "007"]


def test_a_users_table_is_altered_only_on_request(on_each):
    on_each.database.create("orders", "id integer")
    on_each.job()
    on_each.drop("a.csv", "id,colour\n1,red\n")
    assert "extra_columns" in on_each.once(expect=1).message("file.failed")
    on_each.job(extra_columns="add")
    on_each.once()
    assert on_each.database.rows("orders") == [("1", "red")]


def test_headers_stay_text(on_each):
    on_each.job(table="order")
    on_each.drop("a.csv", 'select,"x""); drop table file_import; --",100%,a:b\n1,2,3,4\n')
    assert on_each.once().events("file.loaded")[0]["rows"] == 1
    assert on_each.database.ledger() == [("a.csv", "loaded")]
