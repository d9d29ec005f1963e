"""The running machine: its reads, their cache, and the events that keep the cache fresh."""

import asyncio
import logging
import os
import zlib
from collections.abc import Callable, Hashable, Iterable

from netready.host import process
from netready.host.cache import ReadCache
from netready.host.facts import Unreadable
from netready.host.files import Files
from netready.host.hangs import HangGuard
from netready.host.linux.adds import Add, AddWatch
from netready.host.linux.file_events import ALL_FILES, FileEvents
from netready.host.linux.kernel_events import ROUTES, KernelEvents
from netready.host.linux.mounts import Mounts
from netready.host.linux.procfs import boot_id
from netready.host.live import SERVER_CLOCK, LiveSource
from netready.host.view import AgentHost
from netready.util.errors import UserError
from netready.util.server_clock import ServerClock

log = logging.getLogger(__name__)

MOUNTS_VARIABLE = "NETREADY_HOST_MOUNTS"


class Machine:
    def __init__(self, root: str, on_change: Callable[[], None], watch: bool) -> None:
        root = self._root = _real_root(root)
        listed = os.environ.get(MOUNTS_VARIABLE)
        self._mounts = None if listed is None else Mounts(root, filter(None, listed.split(":")))
        self._kernel_events = self._file_events = None
        self.on_route_change: Callable[[], None] = lambda: None

        def notice(topics: Iterable[Hashable]) -> None:
            self.cache.notice(topics)
            if ROUTES in topics:
                self.on_route_change()

        def take_late_answer(topics: Iterable[Hashable]) -> None:
            self.cache.notice(topics)
            # A command that does not watch has no probing loop that would refresh the cache.
            if not watch:
                self.cache.refresh()

        if watch:
            # The subscriptions start before the first read, so that no change is missed in between.
            self._kernel_events = KernelEvents(notice)
            try:
                self._file_events = FileEvents(notice)
            except OSError as error:
                log.warning("no inotify (%s); changes to files show only at a resync", error.strerror)
        watcher = self._file_events.topic if self._file_events else None
        files, own_files = Files(root, self._mounts, watcher), Files("", None, watcher)
        self.source = LiveSource(files, own_files, notice if watch else None, HangGuard(take_late_answer))
        self.cache: ReadCache = ReadCache(self.source, on_change)

        self.confined = self._mounts is not None
        self.cache.put(AgentHost.confined.key(), self.confined)
        # What the agent remembers on its Node holds only for the same boot and the same mounts.
        self.fingerprint = f"{zlib.crc32(os.fsencode(f'{boot_id()} {listed}')):08x}"

    def follow(self, clock: ServerClock) -> None:
        self.source.server_clock = clock
        clock.on_step = lambda: self.cache.notice([SERVER_CLOCK])

    async def listen(self) -> None:
        await asyncio.gather(*(events.run() for events in (self._kernel_events, self._file_events) if events))

    def watch_adds(self, on_add: Callable[[Add], None]) -> AddWatch:
        return AddWatch(Files(self._root, self._mounts), on_add)

    def check_mounts(self) -> None:
        if self._mounts and self._mounts.changed():
            self.cache.notice([ALL_FILES])

    def resync(self) -> None:
        """Reads everything again, to find the changes that sent no event."""
        self.check_mounts()
        if self._file_events:
            self._file_events.prune(self.cache.topics)
        self.cache.refresh(everything=True)

    async def close(self) -> None:
        await self.cache.close()
        # A command that is stuck before its exec would otherwise run once the agent has gone.
        process.sweep()
        self.source.close()


def _real_root(root: str) -> str:
    try:
        real = HangGuard().read(root, lambda _: os.path.isdir(root) and os.path.realpath(root), set())
    except Unreadable:
        raise UserError(f"--host-root {root}: it does not answer; its file system may be hung") from None
    if not real:
        raise UserError(f"--host-root {root}: no such directory")
    return real.rstrip("/")
