"""What is particular to PostgreSQL: binary values, and tables that COPY cannot fill."""

import random

from tests.support.faults import ids, numbered


def test_numbers_of_every_size_equal_what_the_server_parses(on_postgresql):
    database, chance = on_postgresql.database, random.Random(1)

    def number(before, after):
        digits = [str(chance.randrange(10 ** chance.randint(0, size))) for size in (before, after)]
        value = f"{chance.choice(['', '-'])}{digits[0]}.{digits[1].zfill(chance.randint(0, after))}"
        return value if after and chance.random() < 0.9 else chance.choice(["", digits[0]])

    sizes = {"numeric(12,2)": (10, 2), "numeric(18,0)": (18, 0), "numeric(18,16)": (2, 16), "numeric(38,10)": (28, 10)}
    columns = [*sizes.items(), ("numeric", (8, 7)), ("numeric", (60, 30))]
    database.create("orders", "id integer", *(f"c{index} {type}" for index, (type, _) in enumerate(columns)))
    database.sql("CREATE TABLE expected (LIKE orders)")
    rows = [[str(row), *(number(*size) for _, size in columns)] for row in range(500)]
    database.sql(
        "INSERT INTO expected VALUES " + ", ".join(f"({', '.join(value or 'NULL' for value in row)})" for row in rows)
    )
    on_postgresql.job(format={"decimal": "."})
    on_postgresql.drop("a.csv", "id,c0,c1,c2,c3,c4,c5\n" + "".join(",".join(row) + "\n" for row in rows))
    on_postgresql.once()
    assert database.rows("orders") == database.rows("expected")


def test_each_binary_type_with_nulls(on_postgresql):
    columns = ["id smallint", "r real", "d float8", "b boolean", "t time", "z timestamptz", "u uuid", "c char(3)"]
    on_postgresql.database.create("orders", *columns)
    on_postgresql.job()
    uuid = "0f8fad5b-d9cb-469f-a165-70867728950e"
    on_postgresql.drop(
        "a.csv", f"id,r,d,b,t,z,u,c\n-1,,,,,,,\n2,0.5,1e300,yes,23:59:59.5,1999-12-31T23:00:00-02:30,{uuid.upper()},é\n"
    )
    on_postgresql.once()
    assert on_postgresql.database.rows("orders") == [
        ("-1", *[None] * 7),
        ("2", "0.5", "1e+300", "1", "23:59:59.500000", "2000-01-01 01:30:00+00:00", uuid, "é  "),
    ]


def test_types_that_only_the_server_can_read(on_postgresql):
    database = on_postgresql.database
    database.sql("CREATE TYPE mood AS ENUM ('good', 'bad')")
    database.sql("CREATE DOMAIN positive AS integer CHECK (VALUE > 0)")
    database.create("orders", "id positive", "mood mood", "host inet", "facts jsonb", "price money")
    on_postgresql.job(max_rejects=2)
    on_postgresql.drop(
        "a.csv", 'id,mood,host,facts,price\n1,good,127.0.0.1,"[1, 2]",9.95\n2,odd,::1,1,1\n-3,bad,::1,1,1\n'
    )
    on_postgresql.once()
    assert database.rows("orders", "id, mood, host(host), facts, price::numeric") == [
        ("1", "good", "127.0.0.1", "[1, 2]", "9.95")
    ]
    assert database.column("file_import_reject", "line") == ["3", "4"]


def test_views_and_names_in_another_case(on_postgresql):
    database = on_postgresql.database
    database.create('"Stored"', '"Id" integer', "note text")
    database.sql('CREATE VIEW entrance AS SELECT * FROM "Stored"')
    for number, table in enumerate(["Stored", "Entrance"]):
        on_postgresql.job(table=table, archive="archive")
        on_postgresql.drop("a.csv", numbered(number, 1))
        on_postgresql.once()
    assert database.column('"Stored"', '"Id"') == ["0", "1"]


def test_schemas_are_made_and_another_tools_file_import_is_left_alone(on_postgresql):
    database = on_postgresql.database
    database.create("file_import", "filename text")
    on_postgresql.job(table="Sales.Orders")
    on_postgresql.drop("a.csv", numbered(0, 1))
    assert "ledger_schema" in on_postgresql.once(expect=2).message("job.error")
    on_postgresql.job(table="Sales.Orders", ledger_schema="etl")
    on_postgresql.once()
    assert (ids(database, "sales.orders"), database.count("etl.file_import"), database.count("file_import")) == (
        [0],
        1,
        0,
    )


def test_a_missing_permission_is_not_the_files_fault(on_postgresql):
    database = on_postgresql.database
    database.create("orders", "id integer", "note text")
    database.sql(f"CREATE ROLE {database.database} LOGIN")
    database.sql(f"GRANT CREATE ON SCHEMA public TO {database.database}")
    on_postgresql.job(database=database.url.replace("agent@", f"{database.database}@"))
    on_postgresql.drop("a.csv", numbered(0, 1))
    assert "permission denied for table orders" in on_postgresql.once(expect=4).message("job.error")
    database.sql(f"GRANT INSERT ON orders TO {database.database}")
    on_postgresql.once()
    assert database.ledger("status") == [("loaded",)]


def test_a_view_that_forbids_widening_fails_that_file_only(on_postgresql):
    on_postgresql.job()
    on_postgresql.drop("a.csv", "id,v\n1,2\n")
    on_postgresql.once()
    on_postgresql.database.sql("CREATE VIEW report AS SELECT * FROM orders")
    on_postgresql.drop("b.csv", "id,v\n2,2.5\n")
    on_postgresql.drop("c.csv", "id,v\n3,3\n")
    assert "b.csv: it needs a column v of type decimal" in on_postgresql.once(expect=1).message("file.failed")
    assert ids(on_postgresql.database) == [1, 3]
