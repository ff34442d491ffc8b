"""Several agents on one database, and many jobs in one agent."""

import signal

import psutil
import pytest

from tests.support.faults import ids, numbered, proxied
from tests.support.servers import wait_until


def test_agents_that_start_together_on_an_empty_database_share_a_folder(on_each):
    on_each.jobs({name: {"folder": name, "table": name, "archive": f"archive/{name}"} for name in ("orders", "stock")})
    for number in range(40):
        on_each.drop(f"{number}.csv", numbered(number * 3, 3), ("orders", "stock")[number % 2])
    runs = [running.finish() for running in [on_each.spawn("once") for _ in range(3)]]
    assert [run.code for run in runs] == [0, 0, 0], runs
    assert sum(len(run.events("file.loaded")) for run in runs) == 40
    assert sorted(ids(on_each.database) + ids(on_each.database, "stock")) == list(range(120))
    assert len(on_each.names("archive")) == 40


@pytest.mark.parametrize("mode", [{"mode": "upsert", "key": "id"}, {"mode": "replace"}], ids=["upsert", "replace"])
def test_ordered_modes_stay_ordered(on_postgresql, mode):
    on_postgresql.job(pattern="{date:%Y%m%d}.csv", archive="archive", **mode)
    for day in range(28, 0, -1):
        on_postgresql.drop(f"202701{day:02}.csv", f"id,day\n1,{day}\n")
    runs = [running.finish() for running in [on_postgresql.spawn("once") for _ in range(3)]]
    assert [run.code for run in runs] == [0, 0, 0], runs
    assert on_postgresql.database.ledger("file_name") == [(f"202701{day:02}.csv",) for day in range(1, 29)]
    assert on_postgresql.database.rows("orders", "id, day") == [("1", "28")]


def test_an_agent_frozen_in_mid_copy_loses_its_turn(on_postgresql, make_workspace):
    database, job = (
        on_postgresql.database,
        {"folder": on_postgresql.inbox, "table": "orders", "archive": on_postgresql.root / "archive"},
    )
    database.create("orders", "id integer", "note text")
    on_postgresql.drop("a.csv", numbered(0, 30_000, 1000))
    with proxied(database) as (proxy, url):
        on_postgresql.jobs({"orders": job | {"database": url}})
        proxy.freeze_after(2_000_000, to="server")
        frozen = on_postgresql.spawn("once")
        assert proxy.tripped.wait(60)
        frozen.process.send_signal(signal.SIGSTOP)
        other = make_workspace(database, "other")
        other.jobs({"orders": job}, frozen_after="500ms")
        assert other.once().files("file.loaded") == ["a.csv"]
        proxy.thaw()
        frozen.process.send_signal(signal.SIGCONT)
        assert frozen.finish().code == 0
    assert (database.count("orders"), database.ledger("status")) == (30_000, [("loaded",)])


def test_a_reader_never_sees_a_replaced_table_empty_or_half_full(on_postgresql):
    on_postgresql.job(mode="replace", delivery="date", pattern="{date:%Y%m%d}_*.csv")
    on_postgresql.drop("20270101_all.csv", numbered(0, 6000))
    on_postgresql.once()
    for day in range(2, 12):
        for part in range(3):
            on_postgresql.drop(f"202701{day:02}_{part}.csv", numbered(day + part * 2000, 2000))
    running, counts = on_postgresql.spawn("once"), set()
    while running.process.poll() is None:
        counts.add(on_postgresql.database.count("orders"))
    assert (counts, len(running.finish().events("file.loaded"))) == ({6000}, 30)


def test_a_backlog_does_not_starve_another_job(on_postgresql):
    jobs = {name: {"folder": name, "table": name, "mode": "upsert", "key": "id"} for name in ("flood", "trickle")}
    on_postgresql.jobs(jobs, max_loads=1)
    for number in range(30):
        on_postgresql.drop(f"{number}.csv", numbered(number, 1), "flood")
    on_postgresql.drop("one.csv", numbered(0, 1), "trickle")
    assert on_postgresql.once().files("file.loaded").index("one.csv") < 15


def test_500_jobs_use_few_connections_threads_and_files(on_postgresql):
    on_postgresql.jobs(
        {f"job{number}": {"folder": f"in/{number}", "table": f"t{number % 50}"} for number in range(500)}
    )
    for number in range(500):
        on_postgresql.drop("a.csv", numbered(number, 1), f"in/{number}")
    running = on_postgresql.start()
    process, peaks = psutil.Process(running.process.pid), [0, 0, 0]

    def is_done():
        now = (len(process.net_connections()), process.num_threads(), process.num_fds())
        peaks[:] = map(max, peaks, now)
        return sum('"file.loaded"' in line for line in list(running.lines)) == 500

    wait_until(is_done, "500 loads", 120)
    assert peaks[0] <= 14 and peaks[1] <= 80 and peaks[2] <= 100, peaks
