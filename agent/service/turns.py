"""Which of a job's waiting files go next, and which go together."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby

from agent.config.job import Job
from agent.load.arrival import SMALL_BYTES
from agent.service.backlog import Waiting

# Small files cost round trips, not bytes, so they share a commit.
_GROUP_FILES = 500
_GROUP_BYTES = 4 << 20


def take_turns(job: Job, waiting: Iterable[Waiting], coming: Mapping[str, float]) -> Iterator[list[Waiting]]:
    """`coming` has the names still to come from the vendor, each with the time since when it is expected."""

    def order(file: Waiting) -> tuple[datetime, float, int, str]:
        # Downloads finish in any order; the vendor's time says which came first.
        return file.facts.date or datetime.min, 0 if job.pull else file.found_at, file.stamp[1], file.name

    if job.mode == "append":
        yield from _groups(job, sorted((file for file in waiting if file.is_ready), key=order))
        return
    files = sorted(waiting, key=order)
    dated = [(job.selector.pattern.read(name).date or datetime.min, since) for name, since in coming.items()]
    if job.delivery == "run":
        deliveries = [files] if files and not coming else []
    elif job.delivery == "date":
        deliveries = [
            list(parts) for _, parts in groupby(files, lambda file: file.facts.date and file.facts.date.date())
        ]
    else:
        # A file that waits for its marker, or for an operator, does not keep the others waiting.
        deliveries = [[file] for file in files if file.is_ready or file.due < math.inf]
    for parts in deliveries:
        if all(part.is_blocked for part in parts):
            continue
        if any(not part.is_ready and not part.is_blocked for part in parts) or _is_ahead_of(job, parts[-1], dated):
            return
        yield parts


def _is_ahead_of(job: Job, file: Waiting, coming: Sequence[tuple[datetime, float]]) -> bool:
    date = file.facts.date or datetime.min
    if job.delivery == "date":
        return any(other.date() <= date.date() for other, _ in coming)
    return any(other < date or (other == date and since <= file.found_at) for other, since in coming)


def _groups(job: Job, files: Sequence[Waiting]) -> Iterator[list[Waiting]]:
    # SQL that runs around each file, or an export after it, must see that file alone.
    alone = job.before_sql or job.after_sql or any(action.export for action in job.actions)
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
