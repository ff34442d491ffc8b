"""What became of a file, and writing that into the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.actions.owed import owed_for
from agent.config.job import Job
from agent.database.ledger import GROWN, Ledger, Scope
from agent.load import archive
from agent.load.arrival import Arrival
from agent.load.decide import Decision, Known, Verdict
from agent.model.calendar import Calendar
from agent.model.entries import TROUBLED, Entry, Reject, Status
from agent.model.errors import AgentError
from agent.model.threads import off_loop

STATUSES = {
    Verdict.LOAD: Status.LOADED,
    Verdict.SEE: Status.SEEN,
    Verdict.SKIP: Status.SKIPPED,
    Verdict.HOLD: Status.HELD,
    Verdict.FAIL: Status.FAILED,
}


@dataclass(eq=False, slots=True)
class Outcome:
    file: Arrival
    decision: Decision | None = None  # None: it could not be read
    known: Known | None = None
    entry: Entry | None = None  # None: nothing is recorded
    is_new: bool = False  # the entry was made for this arrival
    rejects: Sequence[Reject] = ()  # of a failed file
    place: str | None = None  # where it moves to
    problem: AgentError | None = None  # FileChanged, or why it could not be read or moved

    @property
    def verdict(self) -> Verdict | None:
        return self.decision.verdict if self.decision else None

    @property
    def message(self) -> str:
        reason = self.decision.reason if self.decision else ""
        return reason if self.verdict is Verdict.FAIL else f"{self.file.name} {reason}"


async def open_entries(ledger: Ledger, job: Job, outcomes: Sequence[Outcome]) -> None:
    """Gives each outcome its entry: the name's last one if that says the same, else a new one, not yet stored."""
    for outcome in outcomes:
        outcome.entry = _standing_entry(job, outcome)
        outcome.is_new = outcome.entry is None and outcome.verdict in STATUSES
    new = [outcome for outcome in outcomes if outcome.is_new]
    for outcome, import_id in zip(new, await ledger.new_ids(len(new)), strict=True):
        file, status = outcome.file, STATUSES[outcome.verdict or Verdict.SKIP]
        outcome.entry = Entry(
            import_id,
            file.name,
            status,
            file.size,
            file.sha256,
            file.stamp[1],
            file.facts.date,
            settings=job.fingerprint,
        )
        if outcome.decision and outcome.decision.reason:
            outcome.entry.error_message = outcome.message


def _standing_entry(job: Job, outcome: Outcome) -> Entry | None:
    last = outcome.known.history[-1] if outcome.known and outcome.known.history else None
    if not last or last.sha256 != outcome.file.sha256:
        return None
    if outcome.verdict is Verdict.SKIP:
        return None if last.status in TROUBLED else last
    is_as_before = (
        last.status is STATUSES.get(outcome.verdict or Verdict.BLOCK) and last.error_message == outcome.message
    )
    return last if last.status in TROUBLED and is_as_before else None


async def record(ledger: Ledger, job: Job, calendar: Calendar, outcomes: Sequence[Outcome]) -> None:
    scope = Scope.of(job)
    if job.archive or job.failed:
        await off_loop(_choose_places, job, calendar, outcomes)
    new, outdated, grown = [], [], {}
    for outcome in outcomes:
        entry, file = outcome.entry, outcome.file
        if entry and outcome.is_new:
            entry.sha256, entry.moved_to = file.sha256, outcome.place
            new.append(entry)
            outdated += outcome.known.history[-1:] if outcome.known else []
            start = outcome.known.grown_from if outcome.known else None
            if start and start.status is Status.REPLACED:
                grown[str(start.id)] = entry.id
        elif entry:
            now = {"file_mtime": file.stamp[1], "moved_to": outcome.place or entry.moved_to}
            if entry.status in TROUBLED:
                now["settings"] = job.fingerprint
            if any(getattr(entry, name) != value for name, value in now.items()):
                await ledger.update([entry], **now)
    await ledger.update(outdated, is_latest=False)
    await ledger.add(scope, new)
    await ledger.write_notes(GROWN, grown)
    for outcome in outcomes:
        if outcome.entry and outcome.is_new and outcome.rejects:
            await ledger.add_rejects(outcome.entry.id, outcome.rejects)
    if job.actions:
        await ledger.owe(scope, [action for entry in new for action in owed_for(job, entry)])


def _choose_places(job: Job, calendar: Calendar, outcomes: Sequence[Outcome]) -> None:
    for outcome in outcomes:
        outcome.place = choose_place(job, calendar, outcome)


def choose_place(job: Job, calendar: Calendar, outcome: Outcome) -> str | None:
    entry = outcome.entry or (outcome.known.history[-1] if outcome.known and outcome.known.history else None)
    stays = outcome.verdict in (None, Verdict.HOLD, Verdict.BLOCK)
    folder = None if stays else job.failed if outcome.verdict is Verdict.FAIL else job.archive
    if not folder or not entry:
        return None if outcome.file.is_in_folder else outcome.file.path
    values = outcome.file.values(calendar.fixed_today or calendar.day_of(entry.import_date)) | {"import_id": entry.id}
    return archive.choose_place(outcome.file, folder, values)
