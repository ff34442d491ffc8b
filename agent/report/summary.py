"""What the console leaves behind: each job's work, and every problem that still stands, in full."""

import time
from collections.abc import Iterator

from agent.model.events import Event
from agent.model.text import count, printable
from agent.model.units import format_duration
from agent.report.board import Board, Work
from agent.report.frame import Line, outcome, story

_OTHER_OUTCOMES = {"file.pulled": "pulled", "file.skipped": "skipped", "file.held": "held", "file.failed": "failed"}


def summarize(board: Board) -> Iterator[Line]:
    for job in board.jobs.values():
        if work := _work(job.run):
            yield [(printable(job.name), "bold"), (f": {work}", "")]
    if board.problems_dropped:
        yield [(f"{count(board.problems_dropped, 'earlier problem')} left out. `agent history` lists files.", "dim")]
    problems = board.standing_problems()
    yield from map(event_line, problems)
    took = format_duration((board.stopped.time if board.stopped else time.time()) - board.started)
    work = _work(board.run) or "no new files"
    if problems:
        yield [(f"Stopped after {took} with {count(len(problems), 'problem')}", "bold red"), (f": {work}.", "")]
    else:
        yield [(f"Stopped after {took}", "bold"), (f": {work}.", "")]


def event_line(event: Event) -> Line:
    word, look = outcome(event)
    job = f"{printable(event.job)}: " if event.job else ""
    return [
        (time.strftime("%H:%M:%S ", time.localtime(event.time)), "dim"),
        (word, look),
        (f" {job}{story(event)}", ""),
    ]


def _work(work: Work) -> str:
    loaded, seen = work.loaded, work.events["file.seen"]
    parts = [f"{count(loaded.files, 'file')} loaded", count(loaded.rows, "row")] if loaded.files else []
    parts += [count(loaded.rejects, "reject")] if loaded.rejects else []
    parts += [f"{count(seen, 'file')} seen"] if seen else []
    parts += [f"{work.events[event]:,} {word}" for event, word in _OTHER_OUTCOMES.items() if work.events[event]]
    return ", ".join(parts)
