"""Files as the stages speak of them."""

import time
from collections.abc import Iterable

# Size in bytes and modification time in nanoseconds. A file is read again only when this changes.
Stamp = tuple[int, int]


class Settling:
    """How long each file has stayed unchanged, by the agent's own clock: a file's time can be anything."""

    def __init__(self) -> None:
        self._since: dict[str, tuple[object, float]] = {}

    def unchanged_for(self, name: str, state: object) -> float:
        """Notes the file's state now, and gives the seconds since it was first seen so."""
        now = time.monotonic()
        known = self._since.get(name)
        if known is None or known[0] != state:
            known = self._since[name] = (state, now)
        return now - known[1]

    def forget(self, name: str) -> None:
        self._since.pop(name, None)

    def keep_only(self, names: Iterable[str]) -> None:
        self._since = {name: self._since[name] for name in names if name in self._since}
