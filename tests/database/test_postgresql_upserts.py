"""Upserts into the tables that PostgreSQL's MERGE must suit, and into those that it cannot fill."""

import pytest

PLAIN = "CREATE TABLE orders (id int PRIMARY KEY, note text)"
BEHIND = ["CREATE TABLE stored (id int PRIMARY KEY, note text)"]
TABLES = {
    "no index": ["CREATE TABLE orders (id int, note text)"],
    "identity and generated": [
        "CREATE TABLE orders (n int GENERATED ALWAYS AS IDENTITY, id int, note text, "
        "loud text GENERATED ALWAYS AS (upper(note)) STORED)"
    ],
    "enum": ["CREATE TYPE word AS ENUM ('a', 'b', 'c', 'd')", PLAIN.replace("text", "word")],
    "partitions": [
        f"{PLAIN} PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (2)",
        "CREATE TABLE high PARTITION OF orders DEFAULT",
    ],
    "view": [*BEHIND, "CREATE VIEW orders AS SELECT * FROM stored"],
    "row security": [PLAIN, "ALTER TABLE orders ENABLE ROW LEVEL SECURITY"],
    "rule": [PLAIN, *BEHIND, "CREATE RULE guard AS ON DELETE TO orders DO ALSO DELETE FROM stored"],
    "trigger that routes to a child": [
        "CREATE TABLE orders (id int, note text)",
        "CREATE TABLE child () INHERITS (orders)",
        "CREATE FUNCTION route() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN INSERT INTO child VALUES (NEW.*); RETURN NULL; END'",
        "CREATE TRIGGER route BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION route()",
    ],
}


def upsert(workspace, *files, **settings):
    workspace.job(mode="upsert", **{"key": "id"} | settings)
    for number, content in enumerate(files):
        workspace.drop(f"{number}.csv", content)
    workspace.once()


@pytest.mark.parametrize("kind", TABLES)
def test_each_kind_of_table(on_postgresql, kind):
    for statement in TABLES[kind]:
        on_postgresql.database.sql(statement)
    upsert(on_postgresql, "id,note\n1,a\n2,b\n", "id,note\n2,c\n3,d\n")
    assert on_postgresql.database.rows("orders", "id, note") == [("1", "a"), ("2", "c"), ("3", "d")]


def test_names_that_look_like_sql(on_postgresql):
    database = on_postgresql.database
    database.sql('CREATE TABLE "a:b %s" ("c1" int, "c0" text, "x :y $1 ? %(z)s" text, "it\'s ""n""" text)')
    header = 'c1,c0,x :y $1 ? %(z)s,"it\'s ""n"""\n'
    upsert(on_postgresql, header + "1,a,b,c\n", header + "1,d,e,f\n2,g,h,i\n", table='"a:b %s"', key="c1")
    assert database.rows('"a:b %s"') == [("1", "d", "e", "f"), ("2", "g", "h", "i")]


def test_a_table_that_is_all_key(on_postgresql):
    on_postgresql.database.create("orders", "id integer", "day date")
    files = "id,day\n1,2027-01-01\n", "id,day\n1,2027-01-01\n1,2027-01-02\n"
    upsert(on_postgresql, *files, key=["id", "day"])
    assert on_postgresql.database.rows("orders", order="2") == [("1", "2027-01-01"), ("1", "2027-01-02")]


def test_a_refused_update_and_a_refused_insert_are_rejects(on_postgresql):
    database = on_postgresql.database
    database.create("orders", "id integer", "note text CHECK (note <> 'bad')")
    upsert(on_postgresql, "id,note\n1,a\n2,b\n", "id,note\n1,bad\n2,c\n3,bad\n4,d\n", max_rejects=2)
    assert database.rows("orders") == [("1", "a"), ("2", "c"), ("4", "d")]
    assert database.column("file_import_reject", "line") == ["2", "4"]
