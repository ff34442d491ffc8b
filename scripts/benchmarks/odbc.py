"""Loading through ODBC, beside the loop that one would write by hand."""

import sys

from scripts.benchmarks import orders
from scripts.benchmarks.harness import digest
from scripts.benchmarks.loading import by_agent
from tests.support.odbc import through_odbc

_PLAIN_LOOP = """
import asyncio, csv, itertools, sys, aioodbc

async def load(dsn, path):
    async with aioodbc.connect(dsn=dsn) as connection, connection.cursor() as cursor:
        with open(path, newline="", encoding="utf-8") as file:
            rows = csv.reader(file)
            insert = f"INSERT INTO peer VALUES ({','.join('?' * len(next(rows)))})"
            while some := [[value or None for value in row] for row in itertools.islice(rows, 10_000)]:
                await cursor.executemany(insert, some)

asyncio.run(load(*sys.argv[1:]))
"""


def bench_odbc(bench):
    """1 million typed rows through PostgreSQL's ODBC driver, beside a plain aioodbc executemany loop"""
    database = through_odbc(bench.postgresql())
    workspace, rows = bench.workspace(database), bench.scaled(1_000_000)
    workspace.job()
    path = orders.write(workspace.inbox / "orders.csv", rows)

    def plain_loop():
        database.sql("DROP TABLE IF EXISTS peer")
        database.create("peer", *orders.COLUMNS)
        database.sql("CHECKPOINT")
        return bench.time([sys.executable, "-c", _PLAIN_LOOP, database.url.removeprefix("odbc:"), path])

    times = bench.side_by_side({"agent": by_agent(bench, workspace), "executemany": plain_loop})
    assert digest(database, "orders", orders.NAMES) == digest(database, "peer", orders.NAMES)
    bench.report("rows a second", rows / times["agent"].seconds)
    bench.report("times as fast as executemany", times["executemany"].seconds / times["agent"].seconds, at_least=3)
    bench.report("MB at peak", times["agent"].megabytes, at_most=300)
