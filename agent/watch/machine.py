"""Conditions on the machine that `agent wait` can wait for."""

import os
from dataclasses import dataclass

import anyio
import psutil

from agent.model.threads import off_loop
from agent.model.units import format_size

_CPU_SECONDS = 1  # a shorter sample mistakes a gap between two bursts for a quiet machine
_CONNECT_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Machine:
    """What must hold, all at once."""

    cpu_below: float | None = None  # percent of all cores
    memory_free: int | None = None  # bytes
    process: str | None = None
    port: tuple[str, int] | None = None

    async def waits_for(self) -> str | None:
        """The first condition that does not hold, or None."""
        if self.process is not None and not await off_loop(_is_running, self.process):
            return f'a process named "{self.process}"'
        if self.port is not None and not await _is_open(*self.port):
            return f"port {self.port[1]} on {self.port[0]} to open"
        if self.memory_free is not None and (free := psutil.virtual_memory().available) < self.memory_free:
            return f"{format_size(self.memory_free)} of free memory; {format_size(free)} is free"
        if self.cpu_below is not None and (busy := await off_loop(psutil.cpu_percent, _CPU_SECONDS)) >= self.cpu_below:
            return f"the CPU to fall below {self.cpu_below:g}%; it is at {busy:g}%"
        return None


def _is_running(name: str) -> bool:
    wanted = name.casefold().removesuffix(".exe")
    return any(
        (process.info["name"] or "").casefold().removesuffix(".exe") == wanted
        and process.info["status"] != psutil.STATUS_ZOMBIE
        and process.pid != os.getpid()
        for process in psutil.process_iter(["name", "status"])
    )


async def _is_open(host: str, port: int) -> bool:
    try:
        with anyio.fail_after(_CONNECT_SECONDS):
            await (await anyio.connect_tcp(host, port)).aclose()
    except (OSError, UnicodeError):  # a name that does not resolve yet is not open yet
        return False
    return True
