"""What is particular to SQLite."""

from tests.support.faults import numbered


def test_widening_keeps_indexes_and_views_whole(workspace):
    database = workspace.database
    workspace.job()
    workspace.drop("a.csv", "id,code\n1,9\n2,10\n")
    workspace.once()
    database.sql("CREATE INDEX by_code ON orders (code)")
    database.sql("CREATE VIEW codes AS SELECT code FROM orders")
    workspace.drop("b.csv", "id,code\n3,007\n")
    workspace.once()
    assert database.sql("SELECT code FROM codes ORDER BY code") == [("007",), ("10",), ("9",)]
    assert database.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_decimal_that_the_users_column_would_round_is_a_bad_row(workspace):
    workspace.database.create("orders", "amount DECIMAL(22,2)")
    workspace.job(max_rejects=1)
    workspace.drop("a.csv", "amount\n41877300000000219.37\n12.25\n")
    workspace.once()
    assert workspace.database.sql("SELECT amount FROM orders") == [(12.25,)]


def test_a_trigger_that_ends_the_transaction_leaves_no_rows(workspace):
    workspace.database.create("orders", "id integer", "note text")
    workspace.database.sql(
        "CREATE TRIGGER t BEFORE INSERT ON orders WHEN new.id = 2 BEGIN SELECT RAISE(ROLLBACK, 'not two'); END"
    )
    workspace.job(max_rejects=5)
    workspace.drop("a.csv", numbered(0, 5))
    assert "not two" in workspace.once(expect=1).message("file.failed")
    assert workspace.database.count("orders") == 0


def test_every_statement_of_a_script_runs(workspace):
    workspace.job(after_sql="CREATE TABLE a AS SELECT ';' AS text; -- one; two\nINSERT INTO a VALUES ('x');")
    workspace.drop("a.csv", numbered(0, 1))
    workspace.once()
    assert workspace.database.column("a", "text") == [";", "x"]


def test_sql_that_does_not_compile_fails_no_file(workspace):
    workspace.job(after_sql="INSERT INTO orders VALUES (1)")
    workspace.drop("a.csv", numbered(0, 1))
    workspace.once(expect=2)
    assert workspace.database.ledger() == []
