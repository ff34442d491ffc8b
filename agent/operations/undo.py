"""`agent undo`: taking an appended import's rows out. Its entry stays, as `undone`."""

import shlex
from typing import Any

from agent.config.job import Job
from agent.database.errors import Refused
from agent.database.ledger import Ledger
from agent.database.target import TargetTable
from agent.model.entries import Entry, Status
from agent.model.errors import ConfigError, FileError
from agent.model.text import count
from agent.operations.context import Context


async def describe_undo(context: Context, import_id: int) -> str:
    job, entry = await context.find_import(import_id)
    async with context.databases.of(job).reading() as ledger:
        rows = await (await _table_of(ledger, job, entry)).count_imports([import_id])
    differs = "" if rows == entry.record_count else f" It loaded {entry.record_count:,}."
    removes = f"Undoing it removes {count(rows, 'row')} from {job.table}."
    return f"Import {import_id} is {entry.file_name}, loaded on {entry.when}. {removes}{differs}"


async def undo_import(context: Context, import_id: int) -> dict[str, Any]:
    job, _ = await context.find_import(import_id)

    async def undo(ledger: Ledger) -> dict[str, Any]:
        [entry] = await ledger.entries(ledger.imports.id == import_id)
        table = await _table_of(ledger, job, entry)
        rows = await table.count_imports([import_id])
        try:
            await table.delete_imports([import_id])
        except Refused as refusal:
            raise FileError(
                f"The database refused to delete the rows of import {import_id}: {refusal}. Nothing changed."
            ) from None
        await ledger.update([entry], status=Status.UNDONE, is_kept_out=True)
        again = f"Its content stays out until you run `agent retry {shlex.quote(entry.file_name)}`."
        message = f"Removed {count(rows, 'row')} of {entry.file_name} from {job.table}. {again}"
        return {"job": job.name, "file": entry.file_name, "import_id": import_id, "rows": rows, "message": message}

    return await context.change(job, undo)


async def _table_of(ledger: Ledger, job: Job, entry: Entry) -> TargetTable:
    this = f"Import {entry.id} ({entry.file_name})"
    if entry.status is not Status.LOADED or not job.table:
        raise ConfigError(f"{this} is {entry.status}, so it has no rows to take out. See `agent history`.")
    if job.mode != "append":
        raise ConfigError(
            f'{this} overwrote rows (mode = "{job.mode}"), which cannot be brought back. '
            "Have the right file sent again, or run `agent retry --reload` on it."
        )
    table = await TargetTable.find(ledger, job.table)
    if not (entry.has_import_id and table.has_import_id):
        raise ConfigError(
            f"{this} has no _import_id in {job.table} to find its rows by. "
            "Delete them yourself, and add that column for later."
        )
    return table
