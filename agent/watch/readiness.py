"""When a file has finished arriving."""

import os
from dataclasses import dataclass

from agent.model.files import Settling, Stamp, ends_a_line, open_plain, stamp_of
from agent.model.units import format_duration
from agent.watch.scan import Folder
from agent.watch.writers import is_being_written

MID_LINE_FACTOR = 12


@dataclass(frozen=True, slots=True)
class Readiness:
    stamp: Stamp
    waits_for: str | None = None  # None: it is ready
    seconds: float | None = None  # until it is worth another look. None: only its marker can help
    is_usual: bool = True  # just settling, as every file does


class Readier:
    """Judges a folder's files. Blocking."""

    def __init__(self, folder: Folder, settle: float) -> None:
        self._folder = folder
        self._settle = settle
        self._settling = Settling()

    def judge(
        self, name: str, should_end_a_line: bool = False, now: float | None = None, is_resent: bool = False
    ) -> Readiness | None:
        """None if the file is gone. Files that are judged with the same `now` become ready together."""
        facts = self._folder.look_at(name)
        if facts is None:
            self.forget(name)
            return None
        stamp, path = stamp_of(facts), os.path.join(self._folder.path, name)
        # A copy that sets size and time first, and then fills the file in, moves only its ctime.
        still = self._settling.unchanged_for(name, (stamp, facts.st_ino, facts.st_ctime_ns), now)
        marker = self._folder.selector.marker(name)
        if marker and not (marker_path := self.marker_path(name)):
            return Readiness(stamp, f"its marker {marker}", None, is_usual=False)
        # The marker of the last file of this name may still be there, and says nothing of this one.
        if marker and is_resent and _changed_at(marker_path or "") < _changed_at(path):
            return Readiness(
                stamp, f"a new marker {marker}: the one there is older than the file", None, is_usual=False
            )
        if still < self._settle:
            return Readiness(stamp, f"it to stay unchanged for {format_duration(self._settle)}", self._settle - still)
        if is_being_written(path):
            return Readiness(stamp, "another program to close it", min(max(still / 4, 0.02), 1), is_usual=False)
        longer = self._settle * MID_LINE_FACTOR
        if should_end_a_line and not marker and still < longer and not _ends_a_line(path, facts.st_size):
            reason = f"more, as it ends in mid-line; it loads after {format_duration(longer)} unchanged"
            return Readiness(stamp, reason, longer - still, is_usual=False)
        return Readiness(stamp)

    def marker_path(self, name: str) -> str | None:
        """The file's marker, if it is there. Like a pattern, it may be in another letter case."""
        marker = self._folder.selector.marker(name) or ""
        stem, dot, ending = marker.rpartition(".")
        folder, slash, base = marker.rpartition("/")
        for spelling in (
            marker,
            stem + dot + ending.upper(),
            folder + slash + base.upper(),
            folder + slash + base.lower(),
        ):
            if marker and self._folder.look_at(spelling):
                return os.path.join(self._folder.path, spelling)
        return None

    def forget(self, name: str) -> None:
        self._settling.forget(name)


def _changed_at(path: str) -> int:
    try:
        facts = os.lstat(path)
    except OSError:
        return 0
    return facts.st_ctime_ns if os.name == "posix" else max(facts.st_mtime_ns, facts.st_ctime_ns)


def _ends_a_line(path: str, size: int) -> bool:
    try:
        with open_plain(path) as file:
            file.seek(max(size - 4, 0))
            return ends_a_line(file.read(4))
    except OSError:
        return True  # the load will say what is wrong
