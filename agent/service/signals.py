"""Ctrl-C, SIGTERM and their Windows counterparts."""

import asyncio
import signal

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]


async def until_signal() -> int:
    """Gives the number of the first signal to stop. Later ones change nothing: every clean-up has a deadline."""
    loop = asyncio.get_running_loop()
    received: asyncio.Future[int] = loop.create_future()

    def receive(number: int) -> None:
        if not received.done():
            received.set_result(number)

    for number in _STOPS:
        try:
            loop.add_signal_handler(number, receive, number)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda number, _: loop.call_soon_threadsafe(receive, number))
    return await asyncio.shield(received)
