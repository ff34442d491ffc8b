"""SFTP: many requests in flight on one connection."""

import asyncio
import posixpath
import stat
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar, cast

import anyio
import asyncssh

from agent.config.pull import Pull
from agent.model.errors import FileChanged, Unreachable
from agent.model.files import Stamp
from agent.pull import ssh
from agent.pull.session import (
    MAX_ENTRIES,
    SECOND,
    SINK_EVERY,
    SINK_SIZE,
    Broken,
    Entry,
    Missing,
    Refused,
    Sink,
    lost,
    reason,
)

T = TypeVar("T")
U = TypeVar("U")
_USUAL_BLOCK = 32 * 1024  # what every server takes
_MAX_BLOCK = 256 * 1024
_AHEAD = 8 * 1024 * 1024  # bytes asked for but not yet written, per file
_LOST = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.SFTPBadMessage)


async def open_sftp(settings: Pull) -> "Sftp":
    session = Sftp(settings, await ssh.connect(settings))
    try:
        await session.start()
    except BaseException:
        session.abort()
        raise
    return session


class Sftp:
    _client: asyncssh.SFTPClient

    def __init__(self, settings: Pull, connection: asyncssh.SSHClientConnection) -> None:
        self.root = settings.address.folder
        self.capacity = 1 if settings.one_at_a_time else 64
        self.broken = False
        self._settings = settings
        self._connection = connection
        self._waiting = 0
        self._heard = time.monotonic()
        self._silent = False
        self._watchdog = asyncio.get_running_loop().call_later(settings.timeout, self._watch)

    async def start(self) -> None:
        try:
            self._client = await self._ask(self._connection.start_sftp_client(path_encoding=None))
            if not self.root.startswith("/"):
                home = await self._ask(self._client.realpath(b"."))
                self.root = posixpath.normpath(posixpath.join(_text(home), self.root))
        except Refused as error:
            raise Unreachable(f"{self._settings.address} would not start SFTP: {error}. Ask the vendor.") from None

    async def entries(self, folder: str) -> list[Entry]:
        async def scan() -> list[Entry]:
            entries = []
            async for found in self._client.scandir(_bytes(folder)):
                self._heard = time.monotonic()
                if entry := _entry(_text(found.filename), found.attrs):
                    entries.append(entry)
                if len(entries) > MAX_ENTRIES:
                    raise Refused(f"it holds more than {MAX_ENTRIES:,} files")
            return entries

        return await self._ask(scan())

    async def stamp(self, path: str) -> Stamp | None:
        try:
            entry = _entry(path, await self._ask(self._client.stat(_bytes(path))))
        except Missing:
            return None
        return entry.stamp if entry and entry.kind != "folder" else None

    async def read(self, path: str, stamp: Stamp, offset: int, sink: Sink) -> Stamp | None:
        # Each pair shares a round trip, and round trips are all that a small file costs.
        before, file = await self._both(
            lambda: self.stamp(path), lambda: self._ask(self._client.open(_bytes(path), "rb", block_size=None))
        )
        if isinstance(file, BaseException):
            raise file
        try:
            if isinstance(before, BaseException):
                raise before
            if before not in (stamp, None):
                raise FileChanged(path)
            await self._copy(file, offset, stamp[0], sink)
        except Exception:
            with suppress(Unreachable):
                await self._ask(file.close())
            raise
        after, _ = await self._both(lambda: self.stamp(path), lambda: self._ask(file.close()))
        if isinstance(after, BaseException):
            raise after
        return after

    async def remove(self, path: str) -> None:
        await self._ask(self._client.remove(_bytes(path)))

    async def rename(self, path: str, new_path: str) -> None:
        await self._ask(self._client.rename(_bytes(path), _bytes(new_path)))

    async def make_folder(self, path: str) -> None:
        await self._ask(self._client.mkdir(_bytes(path)))

    async def aclose(self) -> None:
        if not self.broken:
            self._connection.close()
            with anyio.move_on_after(1):  # a frozen peer would keep it open for ever
                await self._connection.wait_closed()
        self.abort()

    def abort(self) -> None:
        self.broken = True
        self._watchdog.cancel()
        self._connection.abort()

    async def _copy(self, file: asyncssh.SFTPClientFile, offset: int, size: int, sink: Sink) -> None:
        """Not asyncssh's own parallel read, which fills the gaps with zeros when a file shrinks."""
        block = min(max(self._client.limits.max_read_len, _USUAL_BLOCK), _MAX_BLOCK)
        depth = 1 if self._settings.one_at_a_time else min(_AHEAD // block, 64)
        # One byte past the end is asked for too, to catch a file that is longer than the server says.
        starts = iter(range(offset, size + 1, block))
        asked: deque[asyncio.Task[bytes]] = deque()
        blocks: list[bytes] = []
        written, due = offset, time.monotonic() + SINK_EVERY
        try:
            while True:
                for start in islice(starts, depth - len(asked)):
                    asked.append(asyncio.create_task(self._block(file, start, min(block, size + 1 - start), size)))
                blocks.append(await asked.popleft())
                offset += len(blocks[-1])
                last = len(blocks[-1]) < block or offset > size
                if last or offset - written >= SINK_SIZE or time.monotonic() > due:
                    await sink(blocks)
                    blocks, written, due = [], offset, time.monotonic() + SINK_EVERY
                if last:
                    return
        except Broken:
            await sink(blocks)  # what did come need not come again
            raise
        finally:
            _drop(asked)

    async def _block(self, file: asyncssh.SFTPClientFile, start: int, length: int, size: int) -> bytes:
        """Short only at the file's end, though a server may send less than it is asked for at any time."""
        data = more = await self._ask(file.read(length, start))
        while more and len(data) < min(length, size - start):
            more = await self._ask(file.read(length - len(data), start + len(data)))
            data += more
        return cast(bytes, data)

    async def _both(
        self, one: Callable[[], Awaitable[T]], other: Callable[[], Awaitable[U]]
    ) -> tuple[T | BaseException, U | BaseException]:
        if not self._settings.one_at_a_time:
            return await asyncio.gather(one(), other(), return_exceptions=True)
        (first,) = await asyncio.gather(one(), return_exceptions=True)
        (second,) = await asyncio.gather(other(), return_exceptions=True)
        return first, second

    async def _ask(self, request: Awaitable[T]) -> T:
        if not self._waiting:
            self._heard = time.monotonic()
        self._waiting += 1
        try:
            return await request
        except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath) as error:
            raise Missing(reason(error)) from None
        except (asyncssh.Error, OSError, EOFError, ValueError) as error:
            answered = isinstance(error, asyncssh.SFTPError | asyncssh.ChannelOpenError)
            if answered and not isinstance(error, _LOST) and not self._connection.is_closed():
                raise Refused(reason(error)) from None
            self.abort()
            raise lost(self._settings, TimeoutError() if self._silent else error) from None
        finally:
            self._waiting -= 1
            self._heard = time.monotonic()

    def _watch(self) -> None:
        """Times silence, not requests: on a slow line a request can rightly queue for long behind the others."""
        quiet = time.monotonic() - self._heard if self._waiting else 0
        if quiet >= self._settings.timeout:
            self._silent = True
            self.abort()
        else:
            self._watchdog = asyncio.get_running_loop().call_later(self._settings.timeout - quiet, self._watch)


def _drop(tasks: Iterable[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
        task.add_done_callback(lambda done: done.cancelled() or done.exception())


def _entry(name: str, facts: asyncssh.SFTPAttrs) -> Entry | None:
    """None for a pipe, socket or device."""
    stamp = (facts.size or 0, (facts.mtime or 0) * SECOND)
    kind = stat.S_IFMT(facts.permissions or 0)
    if kind == stat.S_IFDIR:
        return Entry(name, "folder", stamp)
    if kind == stat.S_IFREG:
        return Entry(name, "file", stamp, exact=facts.size is not None and facts.mtime is not None)
    return Entry(name, "link", stamp, exact=False) if kind in (stat.S_IFLNK, 0) else None


def _bytes(path: str) -> bytes:
    return path.encode("utf-8", "surrogateescape")


def _text(path: bytes | str) -> str:
    return path if isinstance(path, str) else path.decode("utf-8", "surrogateescape")
