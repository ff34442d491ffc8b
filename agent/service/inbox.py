"""What the puller needs to know of a job's folder and ledger."""

import math
import os
import time
from collections.abc import Callable, Collection, Mapping

from agent.load.archive import rename_new
from agent.model.errors import Unreachable
from agent.model.files import Stamp
from agent.model.text import storable
from agent.model.threads import off_loop
from agent.service.backlog import Backlog, Waiting

SUPERSEDED = ".superseded"  # within the folder: failed or held files whose name the vendor has used again


class Inbox:
    def __init__(self, backlog: Backlog, wake: Callable[[], None]) -> None:
        self._backlog = backlog
        self._job = backlog.job
        self._wake = wake
        self._expected: dict[str, float] = {}
        self.is_listed = False

    @property
    def coming(self) -> dict[str, float]:
        """What is still to come, and since when; less any that must wait for a local file of its name."""
        return {name: since for name, since in self._expected.items() if name not in self._backlog.waiting}

    @property
    def is_stalled(self) -> bool:
        """Nothing can come, because each name is taken by a file that only an operator can move on."""
        waiting = self._backlog.waiting
        return bool(self._expected) and all(
            name in waiting and waiting[name].due == math.inf for name in self._expected
        )

    async def fetched_before(self, stamps: Mapping[str, Stamp]) -> dict[str, bool]:
        known = dict.fromkeys(await self._backlog.recorded(stamps), True)
        await self._backlog.refresh()
        for name, stamp in stamps.items() if self._backlog.troubled else ():
            entry = self._backlog.troubled.get(storable(name))
            if (
                entry
                and entry.stamp == stamp
                and await off_loop(os.path.lexists, entry.moved_to or self._job.folder / name)
            ):
                known[name] = False
        return known

    async def make_room(self, name: str) -> bool:
        backlog, path = self._backlog, str(self._job.folder / name)
        there = await off_loop(backlog.folder.look_at, name)
        if not there:
            return True
        stamp = (there.st_size, there.st_mtime_ns)
        if name in backlog.waiting:
            return False
        entry = backlog.troubled.get(storable(name))
        if entry and entry.stamp == stamp:
            # The new file is likely the correction. The old one may be the only copy of its rows, so it is kept.
            aside = str(self._job.folder / SUPERSEDED / str(entry.id) / name)
            try:
                await off_loop(rename_new, path, aside)
            except OSError as error:
                raise Unreachable(f"Cannot move {path} to {aside}: {error.strerror}. Check the folder.") from None
            async with backlog.database.writing() as ledger:
                await ledger.update([entry], moved_to=aside)
            return True
        if not self._job.archive and await backlog.recorded({name: stamp}):
            return True
        await backlog.admit({name: stamp})
        self._wake()
        return False

    async def outside_dates(self, reasons: Mapping[str, str]) -> None:
        await self._backlog.report_once(reasons)

    def expect(self, names: Collection[str]) -> None:
        now = time.monotonic()
        self._expected = {name: self._expected.get(name, now) for name in names}
        self.is_listed = True
        self._wake()

    def arrived(self, name: str, stamp: Stamp) -> None:
        facts = self._job.selector.pattern.read(name)
        self._backlog.settled.pop(name, None)
        self._backlog.waiting[name] = Waiting(name, stamp, facts, time.monotonic(), is_pulled=True)
        self._wake()
