"""Running things side by side."""

import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

from agent.model.threads import off_loop


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """A task group that raises its first error as it is, so that callers can sort it by type."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except ExceptionGroup as group:
        first: Exception = group
        while isinstance(first, ExceptionGroup):
            first = first.exceptions[0]
        raise first from None


async def run_in_steps(steps: Iterator[None]) -> None:
    """Runs long blocking work in a thread. After a cancel the work stops at its next `yield`."""
    cancelled = threading.Event()

    def run() -> None:
        for _ in steps:
            if cancelled.is_set():
                return

    try:
        await off_loop(run)
    finally:
        cancelled.set()
