"""`agent skip`: setting a file aside."""

import shlex
from typing import Any

from agent.database.ledger import Ledger, Scope
from agent.model.entries import ONCE_IN_TABLE, TROUBLED, Entry, Status
from agent.model.errors import ConfigError, FileChanged, FileError
from agent.model.text import count
from agent.operations.context import Context


async def skip_file(context: Context, file: str) -> dict[str, Any]:
    located = await context.locate(file)
    job, name, scope, arrival = located.job, located.name, Scope.of(located.job), located.arrival()
    try:
        if arrival:
            await arrival.hash()
    except FileChanged:
        raise FileError(f"{name} is still changing, or is not an ordinary file. Skip it once it is whole.") from None

    async def set_aside(ledger: Ledger) -> dict[str, Any]:
        history = (await ledger.histories(scope, [name]))[name]
        last = history[-1] if history else None
        ids = {entry.id for entry in history}
        failed = [one for one in await ledger.owed_actions(scope) if one.status == "failed" and one.import_id in ids]
        for action in failed:
            await ledger.update_action(action, status="dropped")
        gave_up = f"Gave up {count(len(failed), 'failed action')} of {name}." if failed else ""
        if last and last.status not in TROUBLED and (not arrival or arrival.sha256 == last.sha256):
            if last.status in (*ONCE_IN_TABLE, Status.SEEN) and not failed:
                how = f" To take its rows out, run `agent undo {last.id}`." if last.status is Status.LOADED else ""
                raise ConfigError(f"{name} is already {last.status}, so there is nothing to skip.{how}")
            return {
                "job": job.name,
                "file": name,
                "import_id": last.id,
                "message": gave_up or f"{name} is already left out.",
            }
        [import_id] = await ledger.new_ids(1)
        message = f"{name} is set aside. To load it after all, run `agent retry {shlex.quote(name)}`."
        entry = Entry(import_id, name, Status.SKIPPED, error_message=message, is_kept_out=True)
        entry.name_time = job.selector.pattern.read(name).date
        if arrival:
            entry.size, entry.file_mtime, entry.sha256 = *arrival.stamp, arrival.sha256
            entry.moved_to = None if arrival.is_in_folder else arrival.path
        elif last:
            entry.size, entry.file_mtime, entry.sha256 = *last.stamp, last.sha256
        await ledger.update(history[-1:], is_latest=False)
        await ledger.add(scope, [entry])
        return {"job": job.name, "file": name, "import_id": import_id, "message": f"{message} {gave_up}".strip()}

    return await context.change(job, set_aside)
