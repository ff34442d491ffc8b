"""The seam between pulling and the protocols: one logged-in connection to a vendor."""

import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

import anyio
import anyio.to_thread

from agent.config.pull import Pull
from agent.model.errors import Unreachable
from agent.model.files import Stamp
from agent.model.units import format_duration

T = TypeVar("T")
Sink = Callable[[Sequence[bytes]], Awaitable[None]]
SECOND = 1_000_000_000
MAX_ENTRIES = 1_000_000  # in one folder
SINK_SIZE = 4 * 1024 * 1024  # bytes gathered for one write
SINK_EVERY = 0.2  # or seconds, on a slow line


class Broken(Unreachable):
    """The connection failed. A new one may work."""


class Silent(Broken):
    """The vendor did not answer within `timeout`."""


class Refused(Unreachable):
    """The vendor would not do this to this path. The connection is still good. The message is the vendor's reason."""


class Missing(Refused):
    """There is no such path. FTP says the same of a forbidden one."""


class CannotResume(Exception):
    """The download must start from its first byte."""


@dataclass(frozen=True, slots=True)
class Entry:
    name: str  # exactly as the vendor sent it, so not yet safe to use as a path
    kind: Literal["file", "folder", "link"]
    stamp: Stamp  # in whole seconds
    exact: bool = True  # False: only `Session.stamp` can tell the true one


class Session(Protocol):
    """Paths are absolute. Any call may raise Broken or Refused, and none waits longer than `timeout` for an answer."""

    root: str  # the URL's folder
    capacity: int  # how many callers may use it at once
    broken: bool

    async def entries(self, folder: str) -> list[Entry]:
        """A folder that is missing or cannot be read raises. It is never an empty list."""

    async def stamp(self, path: str) -> Stamp | None:
        """None if no file is there. Follows links."""

    async def read(self, path: str, stamp: Stamp, offset: int, sink: Sink) -> Stamp | None:
        """Hands `sink` the bytes from `offset` on, in order, and returns the file's stamp afterwards.

        Raises FileChanged, having read nothing, if the file does not have `stamp` at the start.
        """

    async def remove(self, path: str) -> None: ...

    async def rename(self, path: str, new_path: str) -> None:
        """Some servers overwrite."""

    async def make_folder(self, path: str) -> None: ...

    async def aclose(self) -> None:
        """Quick, and never raises."""


async def in_own_thread(work: Callable[[], T]) -> T:
    """Waits on the network outside the shared pool of threads, which a few dead vendors would otherwise fill."""
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


async def dial(settings: Pull) -> socket.socket:
    address = settings.address
    try:
        with anyio.fail_after(settings.timeout * 2):  # looking up a name has no timeout of its own
            return await in_own_thread(lambda: socket.create_connection((address.host, address.port), settings.timeout))
    except (OSError, UnicodeError) as error:
        kind = Silent if isinstance(error, TimeoutError) else Broken
        raise kind(f"Cannot connect to {address}: {reason(error)}. Check pull.url, and any firewall.") from None


def lost(settings: Pull, error: BaseException) -> Broken:
    address = settings.address
    firewall = (
        "" if address.scheme == "sftp" else " FTP's data connections must pass any firewall too: see pull.active."
    )
    if isinstance(error, TimeoutError):
        waited = format_duration(settings.timeout)
        return Silent(f"{address} did not answer for {waited}. If it is only slow, raise pull.timeout.{firewall}")
    return Broken(f"The connection to {address} broke: {reason(error)}. If this lasts, ask the vendor.{firewall}")


def reason(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer"
    said = getattr(error, "reason" if isinstance(error, ssl.SSLError) else "strerror", None) or str(error)
    return " ".join(said.split())[:300].rstrip(".") or "the other end closed it"
