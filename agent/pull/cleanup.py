"""Deleting or moving a file at the vendor, once its content is safely recorded."""

import posixpath
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from agent.config.pull import Pull
from agent.model.errors import Unreachable
from agent.model.files import Stamp
from agent.pull.session import SECOND, Refused, Session
from agent.pull.survey import moved_folder


async def clear(settings: Pull, name: str, stamp: Stamp, marker: str | None, session: Session) -> None:
    """Does nothing to a file that has changed or gone. Safe to repeat."""
    try:
        # The marker goes first: left behind by a crash, it would vouch for the next file of that name.
        for one in [marker, name] if marker else [name]:
            await _clear_one(session, settings, one, name, stamp)
    except Refused as error:
        raise Unreachable(
            f'Cannot {settings.after} "{name}" at {settings.address}: {error}. The file itself arrived safely. '
            'Ask the vendor for that right, or set pull.after = "keep".'
        ) from None


async def _clear_one(session: Session, settings: Pull, name: str, guard: str, stamp: Stamp) -> None:
    path = posixpath.join(session.root, name)
    folder = moved_folder(session, settings)
    target = folder and await _free_name(session, posixpath.join(folder, name), stamp)
    # As late as can be: neither protocol can make the act itself conditional.
    if await session.stamp(posixpath.join(session.root, guard)) != stamp:
        return
    try:
        await (session.rename(path, target) if target else session.remove(path))
    except Refused:
        if target:
            await _make_folders(session, posixpath.dirname(target))
        now = await session.stamp(path)
        if now is None or (name == guard and now != stamp):  # another agent, or the vendor, was quicker
            return
        if not target:
            raise
        await session.rename(path, await _free_name(session, target, stamp))


async def _free_name(session: Session, path: str, stamp: Stamp) -> str:
    names = _names(path, stamp)
    while await session.stamp(name := next(names)):
        pass
    return name


def _names(path: str, stamp: Stamp) -> Iterator[str]:
    yield path
    stem, extension = posixpath.splitext(path)
    dated = f"{stem}.{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(max(0, stamp[1] // SECOND)))}"
    yield dated + extension
    for number in count(2):
        if number > 1000:
            raise Refused(f'every name like "{dated}{extension}" is taken')
        yield f"{dated}.{number}{extension}"


async def _make_folders(session: Session, folder: str) -> None:
    """A refusal may only mean that the folder is there. The rename that follows tells."""
    parent = posixpath.dirname(folder)
    if not f"{session.root}/".startswith(f"{parent.rstrip('/')}/"):
        await _make_folders(session, parent)
    with suppress(Refused):
        await session.make_folder(folder)
