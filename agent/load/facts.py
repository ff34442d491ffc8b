"""Asking the ledger what it knows of some files, in a few queries however many they are."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from agent.config.job import Job
from agent.database.ledger import GROWN, Ledger, Scope
from agent.load.arrival import Arrival
from agent.load.decide import Known
from agent.model.entries import IN_TABLE, Entry, Status


async def gather(ledger: Ledger, job: Job, files: Sequence[Arrival], has_import_id: bool, today: date) -> list[Known]:
    scope = Scope.of(job)
    histories = await ledger.histories_in_any_case(scope, [file.name for file in files])
    for file in files:
        # Only a file as long as a known one can be its copy. Any other is hashed while it loads.
        if file.sha256 is None and (histories[file.name] or len(files) > 1 or await ledger.has_size(scope, file.size)):
            await ledger.connection.meanwhile(file.hash)
    twins: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in await ledger.with_content(scope, {file.sha256 for file in files if file.sha256 and file.size}):
        twins[entry.sha256].append(entry)
    in_order = job.mode != "append"
    troubled = await ledger.troubled(scope) if in_order else []
    present = await ledger.with_status(scope, IN_TABLE) if job.mode == "replace" else []
    newest = max((entry.name_time for entry in present if entry.name_time), default=None)
    if job.mode == "upsert" and job.selector.pattern.date_formats:
        newest = await ledger.newest_name_time(scope)
    known = []
    for file in files:
        history = [entry for entry in histories[file.name] if entry.is_named(file.name)]
        in_table = [entry for entry in histories[file.name] if entry.status in IN_TABLE]
        loaded = [entry for entry in in_table if entry.is_named(file.name)]
        # Names that differ only in case are two files if they came together. A later one may be a correction.
        loaded = loaded or [entry for entry in in_table if not file.was_here_before(entry.import_date)]
        grown_from = await _grown_from(ledger, file, history) if history and job.table and not in_order else None
        alike = list(twins[file.sha256])
        for twin in twins[file.sha256]:
            is_own = twin.job == job.name and twin.is_named(file.name)
            if twin.status is Status.REPLACED and twin.record_count and not is_own and not in_order:
                alike += await _grown_into(ledger, twin)
        known.append(Known(history, loaded, alike, troubled, newest, present, grown_from, has_import_id, today))
    return known


async def _grown_into(ledger: Ledger, entry: Entry) -> list[Entry]:
    """The import that holds a replaced one's rows, if its file has only grown since."""
    histories = await ledger.histories(Scope.named(entry.job, entry.target_table), [entry.file_name])
    by_id = {one.id: one for one in histories[entry.file_name]}
    reloads = await ledger.notes(GROWN, list(map(str, by_id)))
    while str(entry.id) in reloads:
        entry = by_id[reloads[str(entry.id)]]
    return [entry] if entry.status in IN_TABLE else []


async def _grown_from(ledger: Ledger, file: Arrival, history: Sequence[Entry]) -> Entry | None:
    last = next((entry for entry in reversed(history) if entry.status in IN_TABLE), None)
    if not last or not last.sha256 or last.stamp[0] >= file.size:
        return None
    start = await ledger.connection.meanwhile(lambda: file.hash_of_first(last.stamp[0]))
    return last if start == last.sha256 else None
