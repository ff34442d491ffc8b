"""Dealing with files that are ready: as many attempts as it takes, then moving them and telling of it."""

import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

from agent.config.job import Job
from agent.database.ledger import Scope
from agent.database.pool import Database
from agent.load import archive
from agent.load.arrival import Arrival, Unreadable
from agent.load.attempt import Attempt
from agent.load.decide import Order, Verdict
from agent.load.outcome import Outcome, choose_place
from agent.load.tactics import Again, Tactics
from agent.model.calendar import Calendar
from agent.model.errors import AgentError, FileChanged, FileError, Unreachable, explained
from agent.model.events import Events
from agent.model.text import count
from agent.model.threads import off_loop

_ABOUT_A_FILE = (Again, FileError, FileChanged, Unreadable)
_EVENTS = {
    Verdict.SKIP: "file.skipped",
    Verdict.STALE: "file.skipped",
    Verdict.HOLD: "file.held",
    Verdict.FAIL: "file.failed",
    Verdict.BLOCK: "file.waiting",
}


class Loader:
    def __init__(
        self,
        job: Job,
        calendar: Calendar,
        database: Database,
        events: Events,
        slot: AbstractAsyncContextManager[object] | None = None,
        marker_of: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        self._job = job
        self._lock = Scope.of(job).table_key
        self._calendar = calendar
        self._database = database
        self._events = events
        self._slot = slot
        self._marker_of = marker_of
        self._announced: set[Arrival] = set()
        self._in_flight: set[Arrival] = set()

    async def deal_with(
        self, files: Sequence[Arrival], order: Order | None = None, following: Sequence[Arrival] = ()
    ) -> AsyncGenerator[list[Outcome], None]:
        """Yields the outcomes of each commit. Raises `Busy` if another agent has the table.

        The files are one delivery, or else independent ones that share a commit for speed, and part if one has trouble.
        """
        groups = [list(files)]
        try:
            while groups:
                group, started = groups.pop(), time.monotonic()
                outcomes = await self._commit(group, order, following)
                if outcomes is None:
                    groups += [group[len(group) // 2 :], group[: len(group) // 2]]
                    continue
                for outcome in outcomes:
                    self._tell(outcome, (time.monotonic() - started) / len(outcomes))
                await self._move(outcomes)
                yield outcomes
                done = {outcome.file for outcome in outcomes}
                if len(done) < len(group) and self._job.mode == "append":
                    groups.append([file for file in group if file not in done])
        finally:
            self._announced.clear()
            for file in files:
                file.release()

    async def _commit(
        self, files: Sequence[Arrival], order: Order | None, following: Sequence[Arrival]
    ) -> list[Outcome] | None:
        """None: these files must be tried in smaller groups."""
        tactics, may_part = Tactics(), len(files) > 1 and self._job.mode == "append"
        attempt = None
        try:
            while True:
                try:
                    async with self._database.writing(self._lock, self._turn_of(files)) as ledger:
                        attempt = Attempt(
                            ledger, self._job, self._calendar, tactics, order, self._progress, self._announce
                        )
                        return await attempt.run(files, following)
                except Exception as error:
                    if isinstance(error, AgentError) and not isinstance(error, _ABOUT_A_FILE):
                        raise
                    if may_part:
                        return None
                    culprit = (attempt and attempt.culprit) or files[0]
                    if not isinstance(error, Again | FileError):
                        return [Outcome(culprit, problem=explained(error, f"loading {culprit.name}"))]
                    if isinstance(error, FileError):
                        if culprit in tactics.failures:  # it is the ledger that refuses
                            raise Unreachable(
                                f"Cannot record {culprit.name} in the ledger: {error}. Check file_import."
                            ) from None
                        tactics.failures[culprit] = error
        finally:
            while self._in_flight:
                self._events.emit("file.finished", "", self._job.name, self._in_flight.pop().name)

    @asynccontextmanager
    async def _turn_of(self, files: Sequence[Arrival]) -> AsyncIterator[None]:
        async with self._slot or nullcontext():
            if len(files) == 1:  # another agent may have taken it meanwhile, which is quicker seen than asked
                await off_loop(files[0].confirm_unchanged)
            yield

    async def _move(self, outcomes: Sequence[Outcome]) -> None:
        moving = [outcome for outcome in outcomes if outcome.place and outcome.place != outcome.file.path]
        if not moving:
            return
        planned = [outcome.place for outcome in moving]
        await off_loop(self._move_all, moving)
        for outcome, place in zip(moving, planned, strict=True):
            if outcome.problem:
                continue
            if outcome.entry and outcome.place != place:
                async with self._database.writing() as ledger:
                    await ledger.update([outcome.entry], moved_to=outcome.place)
            message = f"{outcome.file.name} is moved to {os.path.dirname(outcome.place or '')}."
            import_id = outcome.entry and outcome.entry.id
            self._events.emit(
                "file.archived", message, self._job.name, outcome.file.name, import_id=import_id, path=outcome.place
            )

    def _move_all(self, outcomes: Sequence[Outcome]) -> None:
        takes_marker = self._job.done_file and not self._job.selector.marker_is_shared
        for outcome in outcomes:
            try:
                while outcome.place:
                    with suppress(FileExistsError):
                        archive.move(outcome.file, outcome.place)
                        break
                    outcome.place = choose_place(self._job, self._calendar, outcome)
            except (FileChanged, Unreadable) as problem:
                outcome.problem = problem
                continue
            if (
                takes_marker
                and outcome.place
                and outcome.file.is_in_folder
                and (marker := self._marker_of(outcome.file.name))
            ):
                archive.move_marker(marker, outcome.place)

    def _announce(self, file: Arrival) -> None:
        if file not in self._announced:
            self._announced.add(file)
            self._events.emit("file.seen", f"{file.name} has arrived.", self._job.name, file.name, size=file.size)

    def _progress(self, file: Arrival, stage: str, rows: int) -> None:
        self._in_flight.add(file)
        self._events.emit(
            "file.progress", "", self._job.name, file.name, stage=stage, done=file.position(), size=file.size, rows=rows
        )

    def _tell(self, outcome: Outcome, seconds: float) -> None:
        entry, file, job = outcome.entry, outcome.file, self._job
        if outcome.verdict is Verdict.LOAD and entry and outcome.decision:
            rejects = f", and {count(entry.reject_count, 'bad row')} set aside" if entry.reject_count else ""
            swapped = ", in place of its earlier rows" if outcome.decision.swaps else ""
            self._events.emit(
                "file.loaded",
                f"{file.name}: {count(entry.record_count, 'row')} into {job.table}{swapped}{rejects}.",
                job.name,
                file.name,
                import_id=entry.id,
                rows=entry.record_count,
                rejects=entry.reject_count,
                size=file.size,
                seconds=round(seconds, 4),
            )
        elif outcome.verdict is Verdict.SEE and entry:
            self._events.emit(
                "file.seen", f"{file.name} has arrived.", job.name, file.name, import_id=entry.id, size=file.size
            )
        elif outcome.verdict:
            facts = {"import_id": entry.id} if entry else {}
            if entry and entry.reject_count and outcome.verdict is Verdict.FAIL:
                facts["rejects"] = entry.reject_count
            self._events.emit(_EVENTS[outcome.verdict], outcome.message, job.name, file.name, **facts)
