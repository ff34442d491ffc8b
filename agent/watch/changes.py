"""File events. They only wake a job early: they can be lost, so the scan stays the truth."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

_STEP_MS = 10
_RETRY_SECONDS = 5


@dataclass(eq=False, slots=True)
class Subscription:
    folder: str
    recursive: bool
    on_change: Callable[[str], None]  # with the name relative to the folder, or "" when anything may have changed
    identity: int | None = None


class Changes:
    """One watcher for every job: the system allows each user few of them."""

    def __init__(self) -> None:
        self._subscriptions: dict[str, list[Subscription]] = {}
        self._outdated = anyio.Event()

    def subscribe(self, folder: Path, recursive: bool, on_change: Callable[[str], None]) -> Subscription:
        subscription = Subscription(str(folder), recursive, on_change)
        self._subscriptions.setdefault(subscription.folder, []).append(subscription)
        self._outdated.set()
        return subscription

    def unsubscribe(self, subscription: Subscription) -> None:
        self._subscriptions[subscription.folder].remove(subscription)

    def confirm(self, subscription: Subscription, identity: int) -> None:
        """Tells which folder a scan found at the path. A watch goes quiet once its folder is made anew.

        The identity of a folder that is missing is 0.
        """
        if subscription.identity not in (None, identity):
            self._outdated.set()
        subscription.identity = identity

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._outdated.wait()
            await anyio.sleep(0.02)  # jobs that start together need one watcher, not one each
            self._outdated = anyio.Event()
            stop = threading.Event()
            everyone = [one for group in self._subscriptions.values() for one in group]
            for recursive in {one.recursive for one in everyone}:
                folders = {one.folder for one in everyone if one.recursive == recursive}
                threading.Thread(target=self._watch, args=(loop, folders, recursive, stop), daemon=True).start()
            try:
                await self._outdated.wait()
            finally:
                stop.set()

    def _watch(
        self, loop: asyncio.AbstractEventLoop, folders: set[str], recursive: bool, stop: threading.Event
    ) -> None:
        # watchfiles.watch() cannot say when its watches are in place, and what arrives before that needs a scan.
        from watchfiles._rust_notify import RustNotify

        while not stop.is_set():
            # It dies on a name that is not UTF-8, or for want of watches. Polling goes on regardless.
            with (
                suppress(Exception),
                RustNotify(list(filter(os.path.isdir, folders)), False, False, 300, recursive, True) as watcher,
            ):
                loop.call_soon_threadsafe(self._rescan, folders)
                while not isinstance(changes := watcher.watch(2 * _STEP_MS, _STEP_MS, 0, stop), str):
                    loop.call_soon_threadsafe(self._deliver, {path for _, path in changes})
            stop.wait(_RETRY_SECONDS)

    def _rescan(self, folders: set[str]) -> None:
        for folder in folders:
            for subscription in self._subscriptions[folder]:
                subscription.on_change("")

    def _deliver(self, paths: set[str]) -> None:
        for path in paths:
            if path in self._subscriptions:  # the folder itself was removed, and a new one may get its inode
                self._outdated.set()
            folder = path
            while folder != (folder := os.path.dirname(folder)):
                for subscription in self._subscriptions.get(folder, ()):
                    name = path[len(folder) :].lstrip(os.sep).replace(os.sep, "/")
                    if subscription.recursive or "/" not in name:
                        subscription.on_change(name)
