"""Watches a Windows node, by polling its network, its files and containerd's command line."""

import asyncio
import os
from collections.abc import Callable

from msgspec.structs import replace

from netready.host.cache import UNANNOUNCED, ReadCache
from netready.host.conventions import Conventions
from netready.host.hangs import HangGuard
from netready.host.machine import Machine
from netready.host.view import AgentHost
from netready.host.windows import processes
from netready.host.windows.files import FileChanges, WindowsFiles
from netready.host.windows.source import WindowsSource
from netready.model import WINDOWS_LABELS

_POLL_EVERY, _POLL_PROCESSES_EVERY = 1.0, 10.0
_CONVENTIONS = Conventions(
    labels=WINDOWS_LABELS,
    folder="windows",
    drive=os.environ.get("SYSTEMDRIVE", "C:").upper(),
    separator="\\",
    program_suffixes=(".exe", ""),
    runs_loopback_plugin=False,
    flannel_delegate="win-bridge",
    has_linux_tools=False,
    runs_linux_pods=False,
)


class WindowsMachine(Machine):
    def __init__(self, root: str, on_change: Callable[[], None], watch: bool) -> None:
        super().__init__(root, watch)
        self.boot_id = processes.boot_id()
        self._changes = FileChanges()
        watcher = self._changes.topic if watch else None
        # The default host root, "/", must mean the system drive. Windows would take it for the root of the
        # working directory's drive.
        files = WindowsFiles("" if root == "/" else self._root, _CONVENTIONS, watcher)
        notice = (lambda topics: self.cache.notice(topics)) if watch else None
        guard = HangGuard(self._take_late_answer)
        self.source = WindowsSource(files, WindowsFiles("", _CONVENTIONS, watcher), notice, guard)
        self.cache = ReadCache(self.source, on_change)
        self.cache.put(AgentHost.conventions.key(), _CONVENTIONS)
        self._take_configs(processes.containerd_configs())

    async def listen(self) -> None:
        await asyncio.gather(self._poll_network(), self._poll_files(), self._poll_containerd())

    def process_age(self) -> float:
        return processes.process_age()

    def resync(self) -> None:
        self._changes.prune(self.cache.topics)
        super().resync()

    async def _poll_network(self) -> None:
        while True:
            await asyncio.sleep(_POLL_EVERY)
            self.cache.notice([UNANNOUNCED])

    async def _poll_files(self) -> None:
        while True:
            await asyncio.sleep(_POLL_EVERY)
            # A file system may hang, which must stop neither the event loop nor the polling of the network.
            self.cache.notice(await asyncio.to_thread(self._changes.changed))

    async def _poll_containerd(self) -> None:
        while True:
            await asyncio.sleep(_POLL_PROCESSES_EVERY)
            self._take_configs(await asyncio.to_thread(processes.containerd_configs))

    def _take_configs(self, configs: list[str] | None) -> None:
        # While no containerd runs, as during its restart, the agent keeps the config file that it last saw.
        # Otherwise it would judge the default CNI directories, which the node may not use.
        if configs is not None:
            paths = tuple(map(_CONVENTIONS.resolved, configs))
            self.cache.put(AgentHost.conventions.key(), replace(_CONVENTIONS, containerd_configs=paths))
