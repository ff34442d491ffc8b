"""The bytes of a plain file, of a compressed one, or of each member of a zip."""

import io
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from agent.config.format import Format
from agent.model.batches import Source
from agent.model.errors import FileError
from agent.model.units import format_size
from agent.read.kinds import packing

MAX_RATIO = 500
ALWAYS_UNPACKED = 256 << 20
MAX_MEMBERS = 10_000


class Member(NamedTuple):
    name: str | None  # within a zip
    read: Callable[[int], bytes]  # gives less than was asked only at the end


def members(source: Source, format: Format) -> Generator[Member, None, None]:
    kind = packing(source.name)
    with source.open() as stream:
        if kind is None:
            yield Member(None, _filling(stream.read))
            return
        archive = _Archive(stream, kind, source.size)
        if kind == "zip":
            yield from _zipped(archive, format)
            return
        with archive.unpacking():
            unpacked = pa.CompressedInputStream(pa.PythonFile(archive, "r"), "bz2" if kind == "bzip2" else kind)
        yield Member(None, archive.limited(unpacked.read))


def _filling(read: Callable[[int], bytes]) -> Callable[[int], bytes]:
    def read_all(size: int) -> bytes:
        data = read(size)
        while 0 < len(data) < size and (more := read(size - len(data))):
            data += more
        return data

    return read_all


class _Archive(io.RawIOBase):
    """Tells a failing disk from a damaged archive, since the unpackers raise OSError for both."""

    def __init__(self, stream: BinaryIO, kind: str, size: int) -> None:
        self._stream, self._kind = stream, kind
        self._read = _filling(stream.read)
        self._limit = max(ALWAYS_UNPACKED, MAX_RATIO * size)
        self._unpacked = 0
        self._failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._stream.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        try:
            return self._read(size)
        except Exception as error:
            self._failure = error
            raise

    @contextmanager
    def unpacking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each unpacker has its own, down to struct.error and zlib.error
            if self._failure:
                raise self._failure from None
            cause = "it ends early" if isinstance(error, EOFError) else str(error)
            raise FileError(f"it is damaged, or is not a {self._kind} file ({cause}). Have it sent again.") from None

    def limited(self, read: Callable[[int], bytes]) -> Callable[[int], bytes]:
        def read_within_limit(size: int) -> bytes:
            with self.unpacking():
                data = read(size)
            self.count(len(data))
            return data

        return _filling(read_within_limit)

    def count(self, size: int, ahead: int = 0) -> None:
        self._unpacked += size
        if self._unpacked + ahead > self._limit:
            raise FileError(
                f"it unpacks to more than {format_size(self._limit)}, over {MAX_RATIO} times its size, which is the "
                "limit. If that is right, unpack it into the folder."
            )


def _zipped(archive: _Archive, format: Format) -> Iterator[Member]:
    import zipfile

    with archive.unpacking():
        opened = zipfile.ZipFile(archive)
    with opened:
        chosen = _choose([entry for entry in opened.infolist() if not entry.filename.endswith("/")], format.members)
        archive.count(0, ahead=sum(entry.file_size for entry in chosen))
        for entry in chosen:
            if entry.flag_bits & 1:
                raise FileError(f"its member {entry.filename} is encrypted. Have it sent without a password.")
            with archive.unpacking():
                stream = opened.open(entry)
            with stream:
                yield Member(entry.filename, archive.limited(stream.read))


def _choose(entries: list[Any], pattern: str | None) -> list[Any]:
    def is_wanted(name: str) -> bool:
        steps = name.lower().replace("\\", "/").split("/")
        if "__macosx" in steps or steps[-1].startswith((".", "~$")) or steps[-1] in ("thumbs.db", "desktop.ini"):
            return False
        return not pattern or any(fnmatchcase(text, pattern.lower()) for text in (steps[-1], "/".join(steps)))

    chosen = sorted((entry for entry in entries if is_wanted(entry.filename)), key=lambda entry: entry.filename)
    if len(chosen) > MAX_MEMBERS:
        raise FileError(f"it has {len(chosen):,} members, and the limit is {MAX_MEMBERS:,}. Have it sent in parts.")
    if not chosen and pattern:
        names = ", ".join(entry.filename for entry in entries[:5]) or "nothing"
        raise FileError(f'no member matches format.members = "{pattern}". It holds {names}.')
    if not chosen:
        raise FileError("the zip holds no file. Have it sent again.")
    return chosen
