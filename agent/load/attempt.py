"""One try at one transaction: under the table's lock, decide on some files, load them and record them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from agent.config.job import Job
from agent.database.errors import Refused
from agent.database.ledger import Ledger
from agent.database.target import TargetTable
from agent.load.arrival import Arrival, Unreadable
from agent.load.decide import Decision, Known, Order, Verdict, decide
from agent.load.facts import gather
from agent.load.outcome import Outcome, open_entries, record
from agent.load.rejects import TooManyRejects
from agent.load.tactics import Tactics
from agent.model.calendar import Calendar
from agent.model.entries import ONCE_IN_TABLE, Entry, Status
from agent.model.errors import FileChanged, FileError
from agent.model.tasks import task_group
from agent.model.threads import off_loop

if TYPE_CHECKING:
    from agent.load.delivery import Delivery


@dataclass(slots=True)
class Attempt:
    ledger: Ledger
    job: Job
    calendar: Calendar
    tactics: Tactics
    order: Order | None
    progress: Callable[[Arrival, str, int], None]
    on_load: Callable[[Arrival], None]
    culprit: Arrival | None = field(default=None, init=False)  # the file that an error is about

    async def run(self, files: Sequence[Arrival], following: Sequence[Arrival]) -> list[Outcome]:
        """Gives an outcome for each file, except for any that must wait for this transaction's result."""
        job, ledger = self.job, self.ledger
        unread = await off_loop(self._peek, files)
        left_out = {outcome.file for outcome in unread}
        files = [file for file in files if file not in left_out]
        if not files or (unread and job.mode != "append"):
            return unread
        table = await TargetTable.find(ledger, job.table, to_write=True) if job.table else None
        if table and table.shape and self.tactics.made_table and self.tactics.failures:
            await table.drop_if_empty()
        self.culprit = files[0]
        knowns = await gather(ledger, job, files, bool(table and table.has_import_id), self.calendar.today())
        outcomes = self._decide(files, knowns)
        await open_entries(ledger, job, outcomes)
        loads = [outcome for outcome in outcomes if outcome.verdict is Verdict.LOAD]
        delivery = await self._load(table, loads) if table and loads else None
        for outcome in outcomes:
            if outcome.entry and outcome.file.sha256 is None:
                await ledger.connection.meanwhile(outcome.file.hash)
            if outcome.entry and isinstance(failure := self.tactics.failures.get(outcome.file), TooManyRejects):
                outcome.rejects, outcome.entry.reject_count = failure.rejects, failure.total
        if self.order:
            kept_out = [twin for load in loads if load.known for twin in load.known.twins if twin.is_kept_out]
            await ledger.update(kept_out, is_kept_out=False)
        async with task_group() as tasks:
            if len(following) > 1:  # the next small files are read while the database writes these entries
                for file in files:
                    file.release()
                tasks.start_soon(off_loop, self._peek, following)
            await record(ledger, job, self.calendar, outcomes)
        recorded = [outcome.file for outcome in outcomes if outcome.entry]
        await off_loop(self._confirm_unchanged, recorded)
        if delivery and job.after_sql:
            # After the ledger's entry, so that SQL which commits by itself cannot commit the rows without it.
            await delivery.run_sql("after_sql", loads)
            await off_loop(self._confirm_unchanged, recorded)
        return unread + outcomes

    async def _load(self, table: TargetTable, loads: Sequence[Outcome]) -> "Delivery":
        # Arrow takes a while to import, and most passes load nothing.
        from agent.load.delivery import Delivery

        delivery = Delivery(self.ledger, self.job, self.calendar, table, self.tactics, self.progress)
        try:
            async with task_group() as tasks:
                for load in loads:
                    self.on_load(load.file)
                    if load.file.sha256 is None:
                        tasks.start_soon(load.file.hash)
                await delivery.load(loads, may_empty=self.order is not None)
        finally:
            self.culprit = delivery.current or loads[0].file
        await delivery.remember_habits(loads[-1].file)
        return delivery

    def _peek(self, files: Sequence[Arrival]) -> list[Outcome]:
        """Gives an outcome for each file that cannot be read."""
        unread = []
        for file in files:
            try:
                file.peek()
            except (FileChanged, Unreadable) as problem:
                unread.append(Outcome(file, problem=problem))
        return unread

    def _confirm_unchanged(self, files: Sequence[Arrival]) -> None:
        for file in files:
            self.culprit = file
            file.confirm_unchanged()

    def _decide(self, files: Sequence[Arrival], knowns: Sequence[Known]) -> list[Outcome]:
        if self.job.delivery in ("date", "run"):
            return self._decide_delivery(files, knowns)
        outcomes: list[Outcome] = []
        loading: dict[str | None, list[Entry]] = {}
        swapped: set[int] = set()
        for file, known in zip(files, knowns, strict=True):
            if any(twin.id in swapped for twin in known.twins):
                continue  # it may be a copy no longer, once this transaction has taken those rows out
            decision = self._decide_one(file, known)
            if decision.verdict is Verdict.LOAD:
                earlier = loading.setdefault(file.sha256, [])
                # A copy of a file in this same transaction is decided afterwards, on what that file really gave.
                if earlier and self._decide_one(file, replace(known, twins=earlier)).verdict is not Verdict.LOAD:
                    continue
                if self.job.on_duplicate != "load":
                    earlier.append(Entry(0, file.name, Status.LOADED, record_count=1))
                swapped.update(entry.id for entry in decision.swaps)
            outcomes.append(Outcome(file, decision, known))
        return outcomes

    def _decide_delivery(self, files: Sequence[Arrival], knowns: Sequence[Known]) -> list[Outcome]:
        """The parts load together or not at all."""
        # A part that is here again does not block the others, unless it is still in trouble.
        here = {known.history[-1].id for known in knowns if known.history}
        troubled = [entry for entry in knowns[0].troubled if entry.id not in here]
        outcomes = [
            Outcome(file, self._decide_one(file, replace(known, troubled=troubled)), known)
            for file, known in zip(files, knowns, strict=True)
        ]
        loads = [outcome for outcome in outcomes if outcome.verdict is Verdict.LOAD]
        if loads and self.job.delivery == "run" and not self.order:
            # The table is about to be emptied, so a part sent again unchanged must load again with the rest.
            for outcome in filter(_is_sent_again, outcomes):
                outcome.decision = self._despite(outcome.file, Decision(Verdict.LOAD))
        trouble = next((one for one in outcomes if one.verdict in (Verdict.FAIL, Verdict.HOLD)), None)
        for outcome in outcomes if trouble else ():
            if trouble and outcome.verdict is Verdict.LOAD:
                reason = f"waits for {trouble.file.name}, a part of the same delivery. Correct or skip that file."
                outcome.decision = Decision(Verdict.BLOCK, reason)
        return outcomes

    def _decide_one(self, file: Arrival, known: Known) -> Decision:
        return self._despite(file, decide(self.job, file, known, self.order))

    def _despite(self, file: Arrival, decision: Decision) -> Decision:
        """Corrects a decision to load by what an earlier attempt found."""
        if decision.verdict is not Verdict.LOAD:
            return decision
        if failure := self.tactics.failures.get(file):
            return Decision(Verdict.FAIL, describe_failure(file.name, failure))
        if self.tactics.would_empty:
            reason = "is held: it has no rows, so it would leave the table empty. To allow that, run `agent retry`"
            return Decision(Verdict.HOLD, f"{reason} on it; to keep the table, `agent skip`.")
        return decision


def _is_sent_again(outcome: Outcome) -> bool:
    history = outcome.known.history if outcome.known else []
    loads = [entry for entry in history if entry.status in ONCE_IN_TABLE]
    is_last_load = bool(loads) and loads[-1].sha256 == outcome.file.sha256
    return outcome.verdict is Verdict.SKIP and is_last_load and history[-1].stamp != outcome.file.stamp


def describe_failure(name: str, error: FileError) -> str:
    text = str(error).rstrip(".")
    if isinstance(error, Refused):
        return f"{name}: the database refused it: {text}. Nothing was loaded. Correct the file or the table."
    return f"{name}{'' if text.startswith(('line ', 'member ')) else ':'} {text}{'' if text.endswith('?') else '.'}"
