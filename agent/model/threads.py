"""Blocking work, kept off the event loop."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import anyio.to_thread

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def off_loop(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Runs work that only reads. A cancel does not wait for it, so a hung network share cannot keep the agent alive."""
    return await anyio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True)
