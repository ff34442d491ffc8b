"""What to do with a file: one pure function of the file, the ledger and the job. `explain` asks the same one."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from enum import Enum

from agent.config.job import Job
from agent.load.arrival import Arrival
from agent.model.entries import IN_TABLE, ONCE_IN_TABLE, TROUBLED, Entry, Status
from agent.model.files import Stamp
from agent.model.patterns import NameFacts
from agent.model.placeholders import fill, words


class Verdict(Enum):
    LOAD = "load"
    SEE = "see"  # a job without a table
    SKIP = "skip"
    STALE = "stale"  # an outdated download: moved on, but not recorded
    HOLD = "hold"
    FAIL = "fail"
    BLOCK = "block"  # not recorded: it loads once the file before it is dealt with


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Verdict
    reason: str = ""  # follows the file's name in a sentence
    swaps: Sequence[Entry] = ()  # earlier imports whose rows this load takes out


@dataclass(frozen=True, slots=True)
class Order:
    """An operator's `retry`."""

    reload: bool = False
    append: bool = False


@dataclass(slots=True)
class Known:
    """What the ledger says that bears on one file."""

    history: list[Entry] = field(default_factory=list)  # of its name, oldest first
    loaded: list[Entry] = field(default_factory=list)  # in the table, of its name or else of that in another case
    twins: list[Entry] = field(default_factory=list)  # the table's entries with its content, or grown from it
    troubled: Sequence[Entry] = ()  # the job's files that are failed or held
    newest: datetime | None = None  # the latest name date that the table has had
    present: Sequence[Entry] = ()  # in `replace`, the delivery that the table holds
    grown_from: Entry | None = None  # its name's last load, if those bytes are the start of these
    table_has_import_id: bool = False
    today: date = field(default_factory=date.today)


LOAD = Decision(Verdict.LOAD)
_FAR_AHEAD = timedelta(days=366)


def decide(job: Job, file: Arrival, known: Known, order: Order | None = None) -> Decision:
    """`file.sha256` may be unset only if the ledger has no entry of its name or size."""
    if not order:
        standing = _already_dealt_with(job, file, known) or _blocked(job, file, known)
        if standing:
            return standing
        if file.facts.problem:
            return Decision(Verdict.HOLD, f"is held: {file.facts.problem}. Rename it, or {_command('skip', file)}.")
    if not job.table:
        return Decision(Verdict.SEE)
    decision = _append(job, file, known, order) if job.mode == "append" else _overwrite(job, file, known, order)
    overwrites = decision.swaps or job.mode != "append"
    if decision.verdict is Verdict.LOAD and overwrites and not order and _is_outdated_download(job, file, known):
        return Decision(Verdict.STALE, "is skipped: another agent has since loaded a newer copy from the vendor.")
    return decision


def is_parked(job: Job, entry: Entry, stamp: Stamp) -> bool:
    """Whether a file is still as it failed or was held, and nothing has changed that could end that."""
    if entry.status not in TROUBLED or entry.stamp != stamp or entry.settings != job.fingerprint:
        return False
    # A failed file in the folder of a job with `failed` may have been put back on purpose, so it gets another try.
    return entry.status is Status.HELD or not job.failed


def _already_dealt_with(job: Job, file: Arrival, known: Known) -> Decision | None:
    last = known.history[-1] if known.history else None
    if job.table:
        loads = [
            entry for entry in known.history if entry.status in (IN_TABLE if job.mode == "append" else ONCE_IN_TABLE)
        ]
        for entry in loads if job.mode == "append" else loads[-1:]:
            if _is_same(entry, file):
                return Decision(Verdict.SKIP, f"is skipped: this content was already {_when(entry)}.")
    elif last and last.status not in TROUBLED and not last.is_kept_out and _is_same(last, file):
        counts_again = not file.size or job.on_duplicate == "load"  # an empty file is a signal, each time it is sent
        if last.stamp == file.stamp or not counts_again:
            return Decision(Verdict.SKIP, f"is skipped: it was already {_when(last)}.")
    # All empty files are alike, so setting one aside says nothing of the next.
    for entry in known.twins if file.size else [entry for entry in known.history if entry.stamp == file.stamp]:
        if entry.is_kept_out:
            what = "undone" if entry.status is Status.UNDONE else "set aside"
            return Decision(
                Verdict.SKIP,
                f"is skipped: its content was {what} (import {entry.id}). To load it, {_command('retry', file)}.",
            )
    if last and last.status is Status.FAILED and _is_same(last, file) and is_parked(job, last, file.stamp):
        return Decision(Verdict.FAIL, last.error_message or "")
    return None


def _blocked(job: Job, file: Arrival, known: Known) -> Decision | None:
    own = next((entry for entry in known.troubled if known.history and entry.id == known.history[-1].id), None)
    for other in known.troubled:
        if other is own:
            continue
        if job.mode == "upsert":
            blocks = _comes_first(other, file.facts.date, own)
        elif job.delivery == "date":
            blocks = bool(other.name_time and file.facts.date and other.name_time.date() == file.facts.date.date())
        else:
            blocks = job.delivery == "run"
        if blocks:
            return Decision(
                Verdict.BLOCK,
                f"waits for {other.file_name}, which {'failed' if other.status is Status.FAILED else 'is held'}. "
                f"Correct that file, or run `agent skip {shlex.quote(other.file_name)}`.",
            )
    return None


def _comes_first(other: Entry, date: datetime | None, own: Entry | None) -> bool:
    if other.name_time and date and other.name_time != date:
        return other.name_time < date
    return own is None or other.id < own.id


def _append(job: Job, file: Arrival, known: Known, order: Order | None) -> Decision:
    loaded, decision = known.loaded, LOAD
    if loaded and not (order and order.append):
        choices = _swap_or_add(file)
        if order and order.reload:
            decision = _reload(file, loaded, known)
        elif same := next((entry for entry in loaded if _is_same(entry, file)), None):
            return Decision(Verdict.SKIP, f"is skipped: this content was already {_when(same)}. {choices}.")
        elif not order and job.on_resend != "append" and (doubt := _in_another_case(file, loaded[-1])):
            return Decision(Verdict.HOLD, f"{doubt} {choices}.")
        elif known.grown_from:
            decision = _reload(file, [known.grown_from], known)
        elif job.on_resend == "reload":
            decision = _reload(file, loaded, known)
        elif job.on_resend == "skip" and not order:
            return Decision(Verdict.SKIP, f'is skipped by on_resend = "skip": its name was {_when(loaded[-1])}.')
        elif job.on_resend != "append":
            return Decision(
                Verdict.HOLD,
                f"is held: its name was {_when(loaded[-1])}, with other content. {choices}; or set on_resend.",
            )
    if decision.verdict is not Verdict.LOAD or order or job.on_duplicate == "load":
        return decision
    twin = next((entry for entry in known.twins if _gave_same_rows(job, entry, file)), None)
    if not twin:
        return decision
    original = twin.file_name + ("" if twin.job == job.name else f" of job {twin.job}")
    copy = f"it is a copy of {'' if twin.sha256 == file.sha256 else 'the start of '}{original}, {_when(twin)}"
    if job.on_duplicate == "skip":
        return Decision(Verdict.SKIP, f'is skipped by on_duplicate = "skip": {copy}.')
    return Decision(
        Verdict.HOLD,
        f"is held: {copy}. To leave it out, {_command('skip', file)}; to load it too, retry; or set on_duplicate.",
    )


def _overwrite(job: Job, file: Arrival, known: Known, order: Order | None) -> Decision:
    date, newest = file.facts.date, known.newest
    choices = f"To leave it out, {_command('skip', file)}; to load it, retry."
    if date and newest and not order and date.date() > max(newest.date(), known.today) + _FAR_AHEAD:
        return Decision(
            Verdict.HOLD, f"is held: it is dated {_day(date)}, so every later file would seem old. {choices}"
        )
    if outdated := _why_outdated(job, file, known):
        if job.mode == "replace" and not (order and order.reload):
            return Decision(
                Verdict.SKIP, f"is skipped: {outdated}. To go back to it, {_command('retry --reload', file)}."
            )
        if not order:
            return Decision(Verdict.HOLD, f"is held: {outdated}, so it could undo newer rows. {choices}")
    parts = known.loaded
    if order and not order.reload and parts and _is_same(parts[-1], file):
        again = f"To load it again, {_command('retry --reload', file)}."
        return Decision(Verdict.SKIP, f"is skipped: this content was already {_when(parts[-1])}. {again}")
    if job.delivery != "date" or not parts:
        return LOAD
    if order and order.append and _in_another_case(file, parts[-1]):
        return LOAD
    if not order and (doubt := _in_another_case(file, parts[-1])):
        return Decision(Verdict.HOLD, f"{doubt} {_swap_or_add(file)}.")
    return _reload(file, parts, known)


def _in_another_case(file: Arrival, loaded: Entry) -> str | None:
    """To most senders such a name is the same file, but it could be another, whose rows must not be taken out."""
    if loaded.is_named(file.name):
        return None
    return f"is held: its name differs only in letter case from {loaded.file_name}, {_when(loaded)}."


def _swap_or_add(file: Arrival) -> str:
    return f"To swap its rows, {_command('retry --reload', file)}; to add to them, use --append"


def _why_outdated(job: Job, file: Arrival, known: Known) -> str | None:
    date, newest = file.facts.date, known.newest
    if date and newest and (date.date() < newest.date() if job.delivery == "date" else date < newest):
        return f"it is dated {_day(date)}, and the table has had {_day(newest)}"
    # Without dates, arrival decides; and a file that the ledger met long ago, just as it is, arrived long ago.
    met = next((entry for entry in known.history if entry.stamp == file.stamp and _is_same(entry, file)), None)
    is_overtaken = met and known.present and met.status not in ONCE_IN_TABLE and met.id < known.present[0].id
    return (
        f"a later file, {known.present[0].file_name}, has been loaded since it came"
        if is_overtaken and not date
        else None
    )


def _reload(file: Arrival, earlier: Sequence[Entry], known: Known) -> Decision:
    for entry in earlier:
        if _has_rows(entry) and not (entry.has_import_id and known.table_has_import_id):
            return Decision(
                Verdict.HOLD,
                f"is held: it changed since it was {_when(entry)}, and those rows have no _import_id to find them by. "
                f"Delete them yourself and {_command('retry --append', file)}, or skip it.",
            )
    return Decision(Verdict.LOAD, swaps=earlier)


def _is_same(entry: Entry, file: Arrival) -> bool:
    if entry.sha256 is None:  # adopted by name alone: it is that file if it is not newer than that import
        return file.stamp[1] / 1e9 <= entry.import_date.timestamp()
    return entry.sha256 == file.sha256


def _has_rows(entry: Entry) -> bool:
    return bool(entry.record_count) or entry.status is Status.ADOPTED


def _gave_same_rows(job: Job, twin: Entry, file: Arrival) -> bool:
    if twin.status not in IN_TABLE or not _has_rows(twin):
        return False
    pattern = job.selector.pattern
    if not pattern.fullmatch(twin.file_name):
        return True

    def stored(facts: NameFacts) -> list[str]:
        captured = {**facts.captures, "date": facts.date}
        return [fill(rule.value, captured) for rule in job.columns.values() if rule.value and words(rule.value)]

    return stored(pattern.read(twin.file_name)) == stored(file.facts)


def _is_outdated_download(job: Job, file: Arrival, known: Known) -> bool:
    """Agents with their own folders can each fetch a name, one before and one after the vendor changes it."""
    last = next((entry for entry in reversed(known.history) if entry.status in ONCE_IN_TABLE), None)
    return bool(job.pull and last and file.stamp[1] < last.stamp[1] and file.was_here_before(last.import_date))


def _when(entry: Entry) -> str:
    done = "loaded" if entry.status is Status.REPLACED else entry.status.value
    return f"{done} on {entry.when} (import {entry.id})"


def _day(moment: datetime) -> str:
    return str(moment).removesuffix(" 00:00:00")


def _command(verb: str, file: Arrival) -> str:
    return f"run `agent {verb} {shlex.quote(file.name)}`"
