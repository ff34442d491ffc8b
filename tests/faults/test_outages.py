"""An outage is ridden out, and never marks a good file as failed."""

import asyncio
import shutil
import signal
import sqlite3
from contextlib import closing

import asyncpg
import pytest

from tests.support.databases import PostgreSQLServer
from tests.support.faults import ids, numbered, once_with_fault, proxied
from tests.support.servers import free_port, wait_until


class Session:
    """Someone else's open connection to PostgreSQL."""

    def __init__(self, database):
        self.loop = asyncio.new_event_loop()
        self.connection = self.loop.run_until_complete(asyncpg.connect(database.url))

    def sql(self, statement):
        self.loop.run_until_complete(self.connection.execute(statement))

    def close(self):
        self.loop.run_until_complete(self.connection.close())
        self.loop.close()


def waits_for_a_lock(database):
    return database.sql(
        "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    )


def test_the_database_crashes_and_returns(make_workspace):
    with closing(PostgreSQLServer()) as server, server.database() as database:
        workspace = make_workspace(database)
        workspace.job(archive="archive", failed="failed")
        running = workspace.start()
        workspace.drop("a.csv", numbered(0, 5))
        running.wait_for("file.archived")
        server.stop()
        workspace.drop("b.csv", numbered(5, 5))
        assert "PostgreSQL at 127.0.0.1" in running.wait_for("job.error")["message"]
        server.start()
        running.wait_for("file.archived", 2)
        assert running.finish(signal.SIGTERM).code == 0
        assert (ids(database), database.ledger("status")) == (list(range(10)), [("loaded",)] * 2)


@pytest.mark.parametrize("reaches_server", [False, True])
def test_the_connection_drops_as_commit_is_sent(on_postgresql, reaches_server):
    database = on_postgresql.database
    with proxied(database) as (proxy, url):
        on_postgresql.job(database=url, archive="archive")
        on_postgresql.once()
        on_postgresql.drop("a.csv", numbered(0, 5))

        def cut():
            if reaches_server:
                wait_until(lambda: database.count("file_import"))
            proxy.cut()

        proxy.when_sent(b"COMMIT\0", cut, forwarded=reaches_server)
        run = on_postgresql.real("once")
    assert (len(run.events("job.error")), len(run.events("file.loaded"))) == (1, 0 if reaches_server else 1)
    assert (ids(database), database.ledger("status"), on_postgresql.names()) == (list(range(5)), [("loaded",)], [])


def test_a_deadlock_is_retried(on_postgresql):
    database = on_postgresql.database
    database.create("orders", "id integer PRIMARY KEY", "note text")
    database.sql("CREATE TABLE audit AS SELECT 0 AS n")
    on_postgresql.job(after_sql="UPDATE audit SET n = n + 1")
    on_postgresql.drop("a.csv", numbered(0, 5))
    with closing(Session(database)) as other:
        other.sql("SET deadlock_timeout = '1h'; BEGIN; UPDATE audit SET n = 10")
        database.sql(f"ALTER DATABASE {database.database} SET deadlock_timeout = '3s'")
        running = on_postgresql.spawn("once")
        wait_until(lambda: waits_for_a_lock(database))
        other.sql("INSERT INTO orders VALUES (0, 'rival'); ROLLBACK")
    run = running.finish()
    assert run.code == 0 and "deadlock" in run.message("job.error")
    assert (ids(database), database.column("audit", "n")) == (list(range(5)), ["1"])


def test_a_locked_table_delays_its_own_job_only(on_postgresql):
    database = on_postgresql.database
    database.create("orders", "id integer", "note text")
    on_postgresql.jobs({name: {"folder": name, "table": name} for name in ("orders", "other")}, lock_timeout="50ms")
    for folder in ("orders", "other"):
        on_postgresql.drop("a.csv", numbered(0, 5), folder)
    with closing(Session(database)) as other:
        other.sql("BEGIN; LOCK TABLE orders")
        run = on_postgresql.once(expect=4)
    assert "holds a lock" in run.message("job.error") and ids(database, "other") == list(range(5))
    on_postgresql.once()
    assert (ids(database), database.ledger("status")) == (list(range(5)), [("loaded",)] * 2)


def test_a_time_limit_ends_a_running_statement_and_rolls_back(on_postgresql):
    database = on_postgresql.database
    on_postgresql.job(after_sql="SELECT pg_sleep(600)")
    on_postgresql.drop("a.csv", numbered(0, 5))
    on_postgresql.agent("once", "--timeout", "1s", expect=3)
    wait_until(
        lambda: (
            not database.sql(
                "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
            )
        )
    )
    assert not database.has_table("orders")


def test_a_locked_sqlite_file(workspace):
    workspace.jobs({"orders": {"folder": "inbox", "table": "orders"}}, lock_timeout="50ms")
    workspace.once()
    workspace.drop("a.csv", numbered(0, 5))
    with closing(sqlite3.connect(workspace.database.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        running = workspace.start()
        assert "locked by another program" in running.wait_for("job.error")["message"]
    running.wait_for("file.loaded")


def test_a_full_disk_under_sqlite(workspace):
    workspace.job(failed="failed")
    workspace.once()
    workspace.drop("a.csv", numbered(0, 5000, 1000))
    run = once_with_fault(workspace, "write,pwrite64", f"{workspace.database.path}-wal", "error=ENOSPC")
    assert run.code == 4 and "full" in run.message("job.error")
    workspace.once()
    assert (workspace.database.count("orders"), workspace.database.ledger("status")) == (5000, [("loaded",)])


def test_a_full_disk_under_postgresql(on_postgresql):
    on_postgresql.job(failed="failed", after_sql="DO $$ BEGIN RAISE disk_full; END $$")
    on_postgresql.drop("a.csv", numbered(0, 5))
    on_postgresql.once(expect=4)
    assert (on_postgresql.database.ledger(), on_postgresql.names()) == ([], ["a.csv"])


def test_a_dead_database_leaves_other_jobs_running(workspace):
    dead = f"postgresql://agent@127.0.0.1:{free_port()}/none"
    workspace.jobs({"dead": {"folder": "inbox", "database": dead}, "orders": {"folder": "inbox", "table": "orders"}})
    workspace.drop("a.csv", numbered(0, 5))
    assert workspace.once(expect=4).events("job.error")[0]["job"] == "dead"
    assert ids(workspace.database) == list(range(5))


def test_a_folder_vanishes_and_returns(workspace):
    workspace.job(poll="100ms")
    running = workspace.start()
    workspace.drop("a.csv", numbered(0, 5))
    running.wait_for("file.loaded")
    shutil.move(workspace.inbox, workspace.root / "away")
    assert "Cannot read the folder" in running.wait_for("job.error")["message"]
    shutil.copytree(workspace.root / "away", workspace.inbox)
    workspace.drop("b.csv", numbered(5, 5))
    running.wait_for("file.loaded", 2)
    assert ids(workspace.database) == list(range(10))


@pytest.mark.parametrize("change", ["replaced", "cut"])
def test_a_file_that_changes_while_it_loads_is_rolled_back(on_postgresql, change):
    database = on_postgresql.database
    database.create("orders", "id integer", "note text")
    database.sql("CREATE TABLE audit (n int)")
    on_postgresql.job(archive="archive", after_sql="INSERT INTO audit VALUES (1)")
    path = on_postgresql.drop("a.csv", numbered(0, 3000, 1000))
    with closing(Session(database)) as other:
        other.sql("BEGIN; LOCK TABLE audit")
        running = on_postgresql.spawn("once")
        wait_until(lambda: waits_for_a_lock(database))
        if change == "cut":
            with open(path, "r+") as file:
                file.truncate(len(numbered(0, 2, 1000)))
        else:
            on_postgresql.drop("a.csv", numbered(0, 2))
    assert running.finish().code == 0
    assert (ids(database), database.ledger("record_count"), on_postgresql.names()) == ([0, 1], [("2",)], [])
