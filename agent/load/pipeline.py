"""Reading, converting and sending overlap, each a few batches ahead of the next, so memory stays flat."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
_AHEAD = 3
_END: Any = object()


@contextmanager
def pipeline(source: Iterator[Any], *steps: Callable[[Any], T]) -> Iterator[AsyncIterator[T]]:
    """Draws from `source` on one thread and passes each item through each step on another, keeping the order."""
    threads = [ThreadPoolExecutor(1, "pipeline") for _ in range(len(steps) + 1)]

    def after(previous: Future[Any], step: Callable[[Any], Any]) -> Any:
        item = previous.result()
        return item if item is _END else step(item)

    def order_one() -> Future[Any]:
        future = threads[0].submit(next, source, _END)
        for thread, step in zip(threads[1:], steps, strict=True):
            future = thread.submit(after, future, step)
        return future

    async def results() -> AsyncIterator[T]:
        while (result := await asyncio.wrap_future(ordered.popleft())) is not _END:
            ordered.append(order_one())
            yield result

    ordered = deque(order_one() for _ in range(_AHEAD))
    try:
        yield results()
    finally:
        threads[0].submit(getattr(source, "close", list))
        for number, thread in enumerate(threads):
            thread.shutdown(wait=False, cancel_futures=number > 0)
