"""Which of a job's waiting files go next, and which go together."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby

from agent.config.job import Job
from agent.load.arrival import SMALL_BYTES
from agent.model.text import storable
from agent.service.backlog import Waiting

# Small files cost round trips, not bytes, so they share a commit.
_GROUP_FILES = 4000
_GROUP_BYTES = 32 << 20


def take_turns(
    job: Job, waiting: Iterable[Waiting], coming: Mapping[str, float], troubled: Container[str]
) -> Iterator[list[Waiting]]:
    """`coming` has the names still to come from the vendor, each with the time since when it is expected."""

    def order(file: Waiting) -> tuple[datetime, float, int, str]:
        # Downloads finish in any order; the vendor's time says which came first.
        return file.facts.date or datetime.min, 0 if job.pull else file.found_at, file.stamp[1], file.name

    if job.mode == "append":
        yield from _groups(job, sorted((file for file in waiting if file.is_ready), key=order))
        return
    dated = [(job.selector.pattern.read(name).date or datetime.min, since) for name, since in coming.items()]
    is_behind_blocked = False
    for parts in _deliveries(job, sorted(waiting, key=order), bool(coming)):
        unready = [part for part in parts if not part.is_ready and not part.is_blocked]
        if not all(part.is_blocked for part in parts):
            if any(part.due < math.inf for part in unready) or _is_ahead_of(job, parts[-1], dated):
                return
            # What waits for a marker keeps nothing else waiting. Only a correction may pass a blocked file.
            if not unready and (not is_behind_blocked or storable(parts[0].name) in troubled):
                yield parts
        is_behind_blocked |= job.mode == "upsert" and parts[0].is_blocked


def _deliveries(job: Job, files: list[Waiting], more_are_coming: bool) -> list[list[Waiting]]:
    if job.delivery == "run":
        return [files] if files and not more_are_coming else []
    if job.delivery == "date":
        return [list(parts) for _, parts in groupby(files, lambda file: file.facts.date and file.facts.date.date())]
    return [[file] for file in files]


def _is_ahead_of(job: Job, file: Waiting, coming: Sequence[tuple[datetime, float]]) -> bool:
    date = file.facts.date or datetime.min
    if job.delivery == "date":
        return any(other.date() <= date.date() for other, _ in coming)
    return any(other < date or (other == date and since <= file.found_at) for other, since in coming)


def _groups(job: Job, files: Sequence[Waiting]) -> Iterator[list[Waiting]]:
    # SQL that runs around each file, or an export after it, must see that file alone.
    alone = job.before_sql or job.after_sql or job.exports
    group: list[Waiting] = []
    size = 0
    for file in files:
        weight = _GROUP_BYTES + 1 if alone or file.stamp[0] > SMALL_BYTES else file.stamp[0]
        if group and (size + weight > _GROUP_BYTES or len(group) == _GROUP_FILES):
            yield group
            group, size = [], 0
        group.append(file)
        size += weight
    if group:
        yield group
