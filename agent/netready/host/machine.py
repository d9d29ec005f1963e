"""Joins the reads of the running machine, their cache, and the events that keep the cache fresh."""

import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Hashable, Iterable

from netready.host.cache import ReadCache
from netready.host.facts import Add, Unreadable
from netready.host.hangs import HangGuard
from netready.host.live import SERVER_CLOCK, LiveSource
from netready.util.errors import UserError
from netready.util.server_clock import ServerClock

Loop = Callable[[], Coroutine[None, None, None]]


class Machine(ABC):
    """Linux and Windows each have a subclass, which sets `source`, `cache` and `boot_id`."""

    source: LiveSource
    cache: ReadCache
    boot_id: str
    # `_mounted` lists the host paths that are mounted into the agent's container, separated by colons. It is
    # None if the agent sees the host's whole file system.
    _mounted: str | None = None

    def __init__(self, root: str, watch: bool) -> None:
        self._root = _real_root(root)
        self._watches = watch
        self.on_route_change: Callable[[], None] = lambda: None

    @property
    def confined(self) -> bool:
        return self._mounted is not None

    @property
    def fingerprint(self) -> str:
        """Returns a checksum of the boot id and the agent's mounts.

        The agent stores on its Node what it has seen working, and distrusts that record if this checksum
        differs.
        """
        return f"{zlib.crc32(os.fsencode(f'{self.boot_id} {self._mounted}')):08x}"

    def follow(self, clock: ServerClock) -> None:
        self.source.server_clock = clock
        clock.on_step = lambda: self.cache.notice([SERVER_CLOCK])

    @abstractmethod
    async def listen(self) -> None:
        """Tells the cache of changes, for as long as the agent runs."""

    @abstractmethod
    def process_age(self) -> float:
        """Returns how many seconds ago the agent's process started."""

    def add_watches(self, on_add: Callable[[Add], None]) -> list[Loop]:
        """Returns the loops that report how the container runtime's CNI ADDs end. Only Linux has any."""
        return []

    def check_mounts(self) -> None:  # noqa: B027
        """Looks for host directories that were deleted or moved since the container mounted them."""

    def return_free_memory(self) -> None:  # noqa: B027
        """Returns freed memory to the operating system, if the C library would otherwise keep it."""

    def resync(self) -> None:
        """Reads everything again, to find the changes that sent no event."""
        self.cache.refresh(everything=True)

    async def close(self) -> None:
        await self.cache.close()

    def _take_late_answer(self, topics: Iterable[Hashable]) -> None:
        self.cache.notice(topics)
        # A one-off command such as `netready check` has no probing loop, so the cache is refreshed here.
        if not self._watches:
            self.cache.refresh()


def _real_root(root: str) -> str:
    try:
        real = HangGuard().read(root, lambda _: os.path.isdir(root) and os.path.realpath(root), set())
    except Unreadable:
        raise UserError(f"--host-root {root}: it does not answer; its file system may be hung") from None
    if not real:
        raise UserError(f"--host-root {root}: no such directory")
    return real.rstrip("/")
