"""One pass over a job's backlog: look at the waiting files, and deal with those whose turn it is."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing
from itertools import chain, pairwise, repeat

from agent.actions.runner import ActionRunner
from agent.database.errors import Busy
from agent.load.arrival import Arrival
from agent.load.decide import Verdict
from agent.load.loader import Loader
from agent.load.outcome import Outcome
from agent.model.entries import TROUBLED, Entry, Status
from agent.model.errors import AgentError, FileChanged
from agent.model.files import Stamp
from agent.model.text import storable
from agent.model.threads import off_loop
from agent.read.kinds import is_plain_text
from agent.service.backlog import Backlog, Waiting
from agent.service.backoff import Backoff
from agent.service.shared import Shared
from agent.service.turns import take_turns

Turn = dict[Arrival, Waiting]
_UNUSUAL_AFTER_SECONDS = 1  # a writer that closes its file sooner is not worth a line in the log


class Worker:
    def __init__(self, backlog: Backlog, shared: Shared, on_committed: Callable[[str, Stamp], None] | None) -> None:
        job, calendar, database = backlog.job, backlog.calendar, backlog.database
        self._backlog = backlog
        self._job = job
        self._shared = shared
        self._on_committed = on_committed
        self._loader = Loader(job, calendar, database, shared.events, shared.loads, backlog.readier.marker_path)
        self._told_troubles: set[int] = set()
        self.actions = ActionRunner(job, calendar, database, shared.events, shared.actions, shared.config.path.parent)
        self.files_had = 0

    async def look(self) -> None:
        """Judges the waiting files that are due."""
        backlog, now = self._backlog, time.monotonic()
        due = [file for file in backlog.waiting.values() if file.due <= now]
        if not due:
            return
        for file in await off_loop(backlog.judge, due):
            backlog.drop(file)
        for file in due:
            is_lasting = file.due - file.found_at > _UNUSUAL_AFTER_SECONDS
            if file.waits_for and not file.is_usual and file.told != file.waits_for and is_lasting:
                file.told = file.waits_for
                self._shared.events.emit(
                    "file.waiting", f"{file.name} waits for {file.waits_for}.", self._job.name, file.name
                )

    async def work(self, coming: dict[str, float], before_each: Callable[[], None]) -> None:
        backlog = self._backlog
        for turn, following in self._turns(coming):
            before_each()
            try:
                with self._shared.health.working(self._job.name, "loading"):
                    went_well = await self._deal_with(turn, following)
            except Busy:
                # Whoever has the table is likely loading these very files.
                files = {file.name: file for file in turn.values() if not file.is_pulled}
                stamps = {name: file.stamp for name, file in files.items()}
                for name, stamp in (await backlog.recorded(stamps) if not self._job.archive else {}).items():
                    backlog.settled[name] = stamp
                    backlog.drop(files[name])
                raise
            if self._job.actions:
                await self.actions.run_owed()
            if not went_well and self._job.mode != "append":
                return

    def tell_troubles(self) -> None:
        """Says again what earlier runs left failed or held."""
        for entry in self._backlog.troubled.values():
            if entry.id not in self._told_troubles and entry.file_name not in self._backlog.waiting:
                self._told_troubles.add(entry.id)
                self._shared.events.emit(
                    "file.failed" if entry.status is Status.FAILED else "file.held",
                    f"{entry.error_message} (Since {entry.when}. It is reported until it is "
                    "corrected, or you run `agent retry` or `agent skip` on it.)",
                    self._job.name,
                    entry.file_name,
                    import_id=entry.id,
                )

    def _turns(self, coming: dict[str, float]) -> Iterator[tuple[Turn, Turn]]:
        """Each turn with the one that follows, where that does not depend on how this one goes."""
        job, folder = self._job, str(self._job.folder)
        turns = (
            {
                Arrival(job, one.name, one.stamp, one.facts, os.path.join(folder, one.name), one.sha256): one
                for one in turn
            }
            for turn in take_turns(job, self._backlog.waiting.values(), coming, self._backlog.troubled)
        )
        return pairwise(chain(turns, [{}])) if job.mode == "append" else zip(turns, repeat({}))

    async def _deal_with(self, files: Turn, following: Turn) -> bool:
        """False if the files after these must wait for another pass."""
        went_well = True
        async with aclosing(self._loader.deal_with(list(files), following=list(following))) as commits:
            async for outcomes in commits:
                troubled = dict(self._backlog.troubled)
                for outcome in outcomes:
                    self._note(files[outcome.file], outcome, troubled)
                    went_well &= outcome.decision is not None
                self._backlog.set_troubled(troubled)
                if any(outcome.verdict is Verdict.BLOCK for outcome in outcomes):
                    await self._backlog.refresh()
        return went_well

    def _note(self, file: Waiting, outcome: Outcome, troubled: dict[str, Entry]) -> None:
        backlog, entry, problem = self._backlog, outcome.entry, outcome.problem
        if entry and entry.status in TROUBLED:
            troubled[storable(file.name)] = entry
            self._told_troubles.add(entry.id)
        elif entry:
            troubled.pop(storable(file.name), None)
            if file.is_pulled and self._on_committed:
                self._on_committed(file.name, file.stamp)
        if entry and outcome.verdict is not Verdict.SKIP:
            self.files_had += 1
        if outcome.verdict is Verdict.LOAD and is_plain_text(file.name, self._job.format):
            backlog.last_ended_a_line = outcome.file.ends_a_line
        if isinstance(problem, FileChanged):
            backlog.readier.forget(file.name)
            file.waits_for, file.due, file.sha256 = "another look", 0, None
        elif problem:
            self._back_off(file, problem)
        elif outcome.verdict is Verdict.BLOCK:
            file.waits_for, file.due, file.is_blocked = "a file that failed or is held", math.inf, True
        elif backlog.waiting.get(file.name) is file:
            backlog.drop(file)
            if not outcome.place:
                backlog.settled[file.name] = file.stamp

    def _back_off(self, file: Waiting, problem: AgentError) -> None:
        file.backoff = file.backoff or Backoff()
        if str(problem) != str(file.backoff.error):
            self._shared.events.emit("job.error", str(problem), self._job.name, file.name)
        file.waits_for, file.due = "another try", time.monotonic() + file.backoff.failed(problem)
