"""The guarantees under long runs, kills and several agents."""

import random
import shutil
import signal
import statistics
import subprocess
import time
from contextlib import suppress

import psutil

from scripts.benchmarks.harness import AGENT, Timing, forget
from tests.support.faults import numbered, proxied
from tests.support.servers import wait_until


def assert_each_once(database, table, rows):
    found = database.sql(f"SELECT count(*), count(DISTINCT id), min(id), max(id) FROM {table}")[0]
    assert found == (rows, rows, 0, rows - 1), f"{table}: {found}, after {rows} rows were sent"


def bench_kills(bench):
    """1,000 random kills across 3 agents that share the folders of an append, an upsert and a replace job"""
    workspace, chance = bench.workspace(database := bench.postgresql()), random.Random(1)
    modes = {"appended": {}, "upserted": {"mode": "upsert", "key": "id"}, "replaced": {"mode": "replace"}}
    shared = {"pattern": "{date:%Y%m%d%H%M%S}.csv", "failed": "failed"}
    workspace.jobs(
        {
            name: {"folder": name, "table": name, "archive": f"archive/{name}"} | shared | mode
            for name, mode in modes.items()
        }
    )
    sent, last, files = dict.fromkeys(modes, 0), {}, 0

    def arrive(name):
        nonlocal files
        if len(workspace.names(name)) >= 30:  # behind a long backlog, agents would die before they ever commit
            return
        files += 1
        rows = 20_000 if chance.random() < 0.03 else chance.randint(1, 300)
        workspace.drop(time.strftime("%Y%m%d%H%M%S.csv", time.gmtime(files)), numbered(sent[name], rows, 60), name)
        last[name] = (rows, sent[name])
        sent[name] += rows

    def start():
        return workspace.spawn("start")

    for name in modes:
        arrive(name)
    agents, kills, loading = [start() for _ in range(3)], bench.scaled(1000), 0
    for _ in range(kills):
        # Only an agent that has begun to load is killed, and only once it has been given more work.
        victim = chance.choice(
            wait_until(lambda: [agent for agent in agents if agent.events("file.loaded")] or arrive("appended"))
        )
        for _ in range(12):
            arrive(chance.choice(list(modes)))
        time.sleep(chance.random() * 0.15)
        run = victim.finish(signal.SIGKILL)
        assert run.code == -9 and not run.err and "job.error" not in run.out, run
        loading += len(victim.events("file.seen")) > len(victim.events("file.archived"))
        agents[agents.index(victim)] = start()
    for agent in agents:
        agent.finish(signal.SIGKILL)
    bench.agent(workspace)
    assert_each_once(database, "appended", sent["appended"])
    assert_each_once(database, "upserted", sent["upserted"])
    assert database.sql("SELECT count(*), min(id) FROM replaced") == [last["replaced"]]
    assert database.sql(
        "SELECT count(*), count(*) FILTER (WHERE status IN ('loaded', 'replaced')) FROM file_import"
    ) == [(files, files)]
    assert (len(workspace.names("archive")), [name for folder in modes for name in workspace.names(folder)]) == (
        files,
        [],
    )
    print(f"  {kills:,} kills, {loading:,} of them between a file's start and its archiving")
    print(f"  {files:,} files, {sum(sent.values()):,} rows")
    print("  => no row lost or doubled, every file loaded in order and archived once, no repair")


def bench_soak(bench):
    """50,000 files over 20 minutes through one agent, with its memory and open files sampled"""
    workspace, files, seconds = (
        bench.workspace(database := bench.postgresql()),
        bench.scaled(50_000),
        bench.scaled(1200),
    )
    workspace.job(archive="archive", failed="failed")
    with open(bench.folder / "log", "w") as log:
        agent = psutil.Popen([AGENT, "start"], cwd=workspace.root, stdout=log, stderr=log)
    try:
        started, samples = time.monotonic(), []
        for number in range(files):
            time.sleep(max(started + number * seconds / files - time.monotonic(), 0))
            workspace.drop(f"{number}.csv", numbered(number * 50, 50))
            if number % (files // 500 or 1) == 0:
                samples.append((agent.memory_info().rss / 2**20, agent.num_fds(), agent.num_threads()))
        wait_until(lambda: not workspace.names())
    finally:
        agent.terminate()
        agent.wait()
    assert_each_once(database, "orders", files * 50)
    tenth = len(samples) // 10
    tenths = [
        [statistics.median(values) for values in zip(*samples[start : start + tenth], strict=True)]
        for start in range(0, tenth * 10, tenth)
    ]
    for label, values in zip(("MB", "open files", "threads"), zip(*tenths, strict=True), strict=True):
        print(f"  {label} in each tenth: {' '.join(f'{value:.0f}' for value in values)}")
    bench.report(
        "percent more memory in the last tenth than the second", 100 * (tenths[-1][0] / tenths[1][0] - 1), at_most=5
    )


def bench_three_agents(bench):
    """A backlog over 30 jobs, with the database 20 ms away: one agent beside three, each with max_loads = 4"""
    workspace, files = bench.workspace(database := bench.postgresql()), bench.scaled(12)
    _, url = bench.stack.enter_context(proxied(database, round_trip=0.02))
    tables = [f"t{number}" for number in range(30)]
    # Upserts, so that each file is a transaction: small appends would share one.
    job = {"database": url, "mode": "upsert", "key": "id"}
    workspace.jobs({name: job | {"folder": name, "table": name, "archive": f"archive/{name}"} for name in tables})

    def drain(count):
        forget(database, *tables)
        with suppress(FileNotFoundError):
            shutil.rmtree(workspace.root / "archive")
        for name in tables:
            for number in range(files):
                workspace.drop(f"{number}.csv", numbered(number * 100, 100), name)
        started = time.perf_counter()
        agents = [
            subprocess.Popen([AGENT, "once"], cwd=workspace.root, stdout=subprocess.DEVNULL) for _ in range(count)
        ]
        assert [agent.wait() for agent in agents] == [0] * count
        seconds = time.perf_counter() - started
        for name in tables:
            assert_each_once(database, name, files * 100)
        assert len(workspace.names("archive")) == database.count("file_import") == 30 * files
        return Timing(seconds, 0, 0)

    one, three = bench.side_by_side({"1 agent": lambda: drain(1), "3 agents": lambda: drain(3)}).values()
    bench.report("times as fast", one.seconds / three.seconds, at_least=2)
