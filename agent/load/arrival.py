"""One file at one moment. Whatever is read from it is checked to be that same content."""

import hashlib
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import BinaryIO

from agent.config.job import Job
from agent.model.errors import FileChanged, Unreachable
from agent.model.files import Stamp, ends_a_line, open_plain, stamp_of, stays_inside
from agent.model.patterns import NameFacts
from agent.model.tasks import run_in_steps

SMALL_BYTES = 1 << 20  # a file up to this size is read once, and kept in memory while it loads
_HASH_BLOCK = 1 << 18


class Unreadable(Unreachable):
    """This one file cannot be read or moved now. That is not its content's fault."""


class _Followed(io.BufferedReader):
    """Notes how far it has been read. Another thread must not ask `tell`, which races with reading and closing."""

    position = 0

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self.position = self.tell()
        return data


@dataclass(eq=False, slots=True)
class Arrival:
    job: Job
    name: str
    stamp: Stamp
    facts: NameFacts
    path: str
    sha256: str | None = None
    ends_a_line: bool = True
    content: bytes | None = None
    identity: tuple[int, int] | None = None  # inode and ctime, which show a change that kept the stamp
    _stream: _Followed | None = None

    @classmethod
    def of(cls, job: Job, name: str, stamp: Stamp, path: str | None = None) -> "Arrival":
        return cls(job, name, stamp, job.selector.pattern.read(name), path or os.path.join(job.folder, name))

    @property
    def size(self) -> int:
        return self.stamp[0]

    @property
    def is_in_folder(self) -> bool:
        """False for a file that `retry` takes from `archive` or `failed`."""
        return Path(self.path) == self.job.folder / self.name

    def was_here_before(self, moment: datetime) -> bool:
        """False where the system does not tell."""
        return self.identity is not None and 0 < self.identity[1] / 1e9 < moment.timestamp()

    def values(self, import_day: date) -> dict[str, object]:
        return self.job.values_of(self.name, self.facts, import_day) | {"path": self.path}

    def open(self) -> BinaryIO:
        if self.content is not None:
            return io.BytesIO(self.content)
        self._stream = _Followed(self._open())
        return self._stream

    def position(self) -> int:
        """How far the last opened stream has got."""
        return self._stream.position if self._stream else len(self.content or b"")

    def peek(self) -> None:
        """Reads all of a small file, and the end of a large one."""
        if self.content is not None:
            return
        start = self.size - 4 if self.size > SMALL_BYTES else 0
        with self.reading(), self._open() as file:
            if start:
                file.seek(start)
            content = file.readall()
        if start + len(content) != self.size:
            raise FileChanged
        self.ends_a_line = ends_a_line(content[-4:])
        if not start:
            self.content, self.sha256 = content, hashlib.sha256(content).hexdigest()

    def release(self) -> None:
        self.content = self._stream = None

    async def hash(self) -> None:
        if self.sha256 is None:
            self.sha256 = await self.hash_of_first(self.size)

    async def hash_of_first(self, size: int) -> str:
        if self.content is not None:
            return hashlib.sha256(self.content[:size]).hexdigest()
        digest = hashlib.sha256()

        def steps() -> Iterator[None]:
            block, left = memoryview(bytearray(_HASH_BLOCK)), size
            with self.reading(), self._open() as file:
                while left:
                    count = file.readinto(block[:left])
                    if not count:
                        raise FileChanged
                    digest.update(block[:count])
                    left -= count
                    yield

        await run_in_steps(steps())
        return digest.hexdigest()

    def confirm_unchanged(self) -> None:
        with self.reading():
            self._compare(os.lstat(self.path))

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError | NotADirectoryError) or os.path.islink(self.path):
                raise FileChanged from None
            raise Unreadable(
                f"Cannot read {self.path}: {error.strerror or error}. Check its permissions, and the disk or share."
            ) from None

    def _open(self) -> io.FileIO:
        if "/" in self.name and self.is_in_folder and not stays_inside(self.job.folder, self.name):
            raise FileChanged
        file = open_plain(self.path)
        try:
            self._compare(os.fstat(file.fileno()))
        except BaseException:
            file.close()
            raise
        return file

    def _compare(self, now: os.stat_result) -> None:
        # On Windows, stat and fstat do not mean the same by ctime.
        identity = (now.st_ino, now.st_ctime_ns if os.name == "posix" else 0)
        self.identity = self.identity or identity
        if not stat.S_ISREG(now.st_mode) or stamp_of(now) != self.stamp or identity != self.identity:
            raise FileChanged
