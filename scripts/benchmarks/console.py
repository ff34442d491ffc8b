"""What the console, `--help` and the executable's start cost."""

import shutil
import sys
from functools import partial
from pathlib import Path

from scripts.benchmarks import orders
from scripts.benchmarks.harness import AGENT, forget

# Runs a command on a 120x40 terminal whose output is read and dropped.
_ON_A_TERMINAL = """
import contextlib, os, pty, sys, termios
child, terminal = pty.fork()
if not child:
    termios.tcsetwinsize(1, (40, 120))
    os.execve(sys.argv[1], sys.argv[1:], os.environ | {"TERM": "xterm-256color"})
with contextlib.suppress(OSError):
    while os.read(terminal, 1 << 16):
        pass
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
_BARE_TYPER = """
import typer
app = typer.Typer()
app.command("one")(lambda: None)
app.command("two")(lambda: None)
app()
"""


def on_a_terminal(bench, workspace, *arguments):
    return bench.time([sys.executable, "-S", "-c", _ON_A_TERMINAL, AGENT, *arguments], workspace.root)


def report_overhead(bench, workspace, rows):
    def run(mode):
        forget(workspace.database, "orders")
        workspace.database.create("orders", *orders.COLUMNS)
        timing = on_a_terminal(bench, workspace, "once", mode)
        assert workspace.database.count("orders") == rows
        return timing

    times = bench.side_by_side({mode: partial(run, mode) for mode in ("--headless", "--console")})
    slower = 100 * (times["--console"].seconds / times["--headless"].seconds - 1)
    bench.report("% slower with the console", slower, at_most=3)


def bench_console_load(bench):
    """5 million rows into PostgreSQL, with the console and without"""
    workspace, rows = bench.workspace(bench.postgresql()), bench.scaled(5_000_000)
    workspace.job()
    orders.write(workspace.inbox / "orders.csv", rows)
    report_overhead(bench, workspace, rows)


def bench_console_small_files(bench):
    """10,000 files of one row, with the console and without"""
    workspace, files = bench.workspace(bench.postgresql()), bench.scaled(10_000)
    workspace.job()
    for number in range(files):
        workspace.drop(f"{number}.csv", f"id,name\n{number},Ada\n")
    report_overhead(bench, workspace, files)


def bench_console_idle(bench):
    """500 jobs with nothing to do for 20 seconds, with the console and without"""
    workspace, seconds = bench.workspace(), 20
    workspace.jobs({f"job_{n}": {"folder": "inbox", "pattern": f"{n}_*.csv"} for n in range(bench.scaled(500))})
    start = ["start", "--timeout", f"{seconds}s"]
    modes = ("--headless", "--console")
    times = bench.side_by_side({mode: partial(on_a_terminal, bench, workspace, *start, mode) for mode in modes})
    bench.report("% of a core for the console", 100 * (times["--console"].cpu - times["--headless"].cpu) / seconds)


def fastest(bench, *command, env=None, before=lambda: None):
    """A start is so short that one stray delay would swamp it."""

    def once():
        before()
        return bench.time(command, env=env)

    return lambda: min((once() for _ in range(5)), key=lambda timing: timing.seconds)


def bench_help(bench):
    """`agent --help` beside a bare typer program's"""
    bare = fastest(bench, sys.executable, "-c", _BARE_TYPER, "--help")
    times = bench.side_by_side({"agent": fastest(bench, AGENT, "--help"), "bare typer": bare})
    bench.report("times as long as bare typer", times["agent"].seconds / times["bare typer"].seconds, at_most=2)


def bench_binary(bench):
    """The executable's first and later starts, beside the installed package's"""
    binary, cache = bench.folder / "agent", bench.folder / "cache"
    bench.time([sys.executable, Path(__file__).parents[1] / "binary/build.py", "--output", binary])
    env = {"AGENT_CACHE_DIR": str(cache)}
    empty_cache = partial(shutil.rmtree, cache, ignore_errors=True)
    times = bench.side_by_side(
        {
            "--version, first start": fastest(bench, binary, "--version", env=env, before=empty_cache),
            "--version": fastest(bench, binary, "--version", env=env),
            "--version, package": fastest(bench, AGENT, "--version"),
            "--help": fastest(bench, binary, "--help", env=env),
        }
    )
    bench.report("MB", binary.stat().st_size / 1e6, at_most=100)
    bench.report("seconds to start", times["--version"].seconds)
