"""Watches a Linux node, whose kernel announces changes by netlink and inotify."""

import asyncio
import ctypes
import logging
import os
from collections.abc import Callable, Hashable, Iterable

from netready.host.cache import ReadCache
from netready.host.facts import Add
from netready.host.hangs import HangGuard
from netready.host.linux import process, procfs
from netready.host.linux.adds import AddWatch
from netready.host.linux.file_events import ALL_FILES, FileEvents
from netready.host.linux.files import LinuxFiles
from netready.host.linux.kernel_events import ROUTES, KernelEvents
from netready.host.linux.mounts import Mounts
from netready.host.linux.source import LinuxSource
from netready.host.machine import Loop, Machine
from netready.host.view import AgentHost

log = logging.getLogger(__name__)

MOUNTS_VARIABLE = "NETREADY_HOST_MOUNTS"


class LinuxMachine(Machine):
    source: LinuxSource

    def __init__(self, root: str, on_change: Callable[[], None], watch: bool) -> None:
        super().__init__(root, watch)
        self.boot_id = procfs.boot_id()
        listed = self._mounted = os.environ.get(MOUNTS_VARIABLE)
        self._mounts = None if listed is None else Mounts(self._root, filter(None, listed.split(":")))
        self._kernel_events = self._file_events = None
        if watch:
            # The subscriptions start before the first read, so that no change is missed in between.
            self._kernel_events = KernelEvents(self._notice)
            try:
                self._file_events = FileEvents(self._notice)
            except OSError as error:
                log.warning("no inotify (%s); changes to files show only at a resync", error.strerror)
        watcher = self._file_events.topic if self._file_events else None
        files, own_files = LinuxFiles(self._root, self._mounts, watcher), LinuxFiles("", None, watcher)
        guard = HangGuard(self._take_late_answer, procfs.devices)
        self.source = LinuxSource(files, own_files, self._notice if watch else None, guard)
        self.cache = ReadCache(self.source, on_change)
        self.cache.put(AgentHost.confined.key(), self.confined)

    async def listen(self) -> None:
        await asyncio.gather(*(events.run() for events in (self._kernel_events, self._file_events) if events))

    def process_age(self) -> float:
        return procfs.process_age()

    def add_watches(self, on_add: Callable[[Add], None]) -> list[Loop]:
        return [AddWatch(LinuxFiles(self._root, self._mounts), on_add).run]

    def check_mounts(self) -> None:
        if self._mounts and self._mounts.changed():
            self.cache.notice([ALL_FILES])

    def return_free_memory(self) -> None:
        # glibc keeps freed pages until malloc_trim() is called. musl returns them itself, and lacks the
        # function.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)

    def resync(self) -> None:
        self.check_mounts()
        if self._file_events:
            self._file_events.prune(self.cache.topics)
        super().resync()

    async def close(self) -> None:
        await super().close()
        # Leftover children are killed, or a command that is stuck before its exec would run after the agent
        # has gone.
        process.sweep()
        self.source.close()

    def _notice(self, topics: Iterable[Hashable]) -> None:
        self.cache.notice(topics)
        if ROUTES in topics:
            self.on_route_change()
