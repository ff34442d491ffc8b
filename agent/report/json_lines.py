"""Events as JSON, one to a line."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Self, TextIO

from agent.model.events import Event


@lru_cache(maxsize=1)
def _second(time: int) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S}"


class JsonLines:
    def __init__(self, output: TextIO) -> None:
        self._output = output
        self._lines: list[str] = []

    def __call__(self, event: Event) -> None:
        if event.level == "debug":
            return
        time = f"{_second(int(event.time))}.{int(event.time % 1 * 1000):03}Z"
        line = {"time": time, "level": event.level, "event": event.name, "message": event.message}
        line |= {
            name: value
            for name, value in {"job": event.job, "file": event.file, **event.facts}.items()
            if value is not None
        }
        if not self._lines:
            asyncio.get_running_loop().call_soon(self._flush)  # the events of one commit share a write
        self._lines.append(json.dumps(line) + "\n")

    def _flush(self) -> None:
        lines, self._lines = self._lines, []
        with suppress(OSError):  # a closed pipe or a full log disk must not stop the loading
            self._output.write("".join(lines))
            self._output.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()
