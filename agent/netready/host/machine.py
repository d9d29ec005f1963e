"""The running machine: its reads, their cache, and the events that keep the cache fresh."""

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
    """A subclass sets the attributes that are only declared here. system.py chooses the subclass."""

    source: LiveSource
    cache: ReadCache
    # This value changes with every boot.
    boot_id: str
    # Only some of the host's paths are mounted, and this lists them. It is None if the agent sees them all.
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
        """What the agent remembers on its Node holds only for the same boot and the same mounts."""
        return f"{zlib.crc32(os.fsencode(f'{self.boot_id} {self._mounted}')):08x}"

    def follow(self, clock: ServerClock) -> None:
        self.source.server_clock = clock
        clock.on_step = lambda: self.cache.notice([SERVER_CLOCK])

    @abstractmethod
    async def listen(self) -> None:
        """Tells the cache of changes, for as long as the agent runs."""

    @abstractmethod
    def process_age(self) -> float:
        """The seconds since this process started."""

    def add_watches(self, on_add: Callable[[Add], None]) -> list[Loop]:
        """The loops that report the runtime's own ADDs, on a system where they can be seen."""
        return []

    def check_mounts(self) -> None:  # noqa: B027
        """Looks for mounts that have gone stale, which only a confined agent can have."""

    def return_free_memory(self) -> None:  # noqa: B027
        """Hands freed memory back, on a system whose allocator would keep it."""

    def resync(self) -> None:
        """Reads everything again, to find the changes that sent no event."""
        self.cache.refresh(everything=True)

    async def close(self) -> None:
        await self.cache.close()

    def _take_late_answer(self, topics: Iterable[Hashable]) -> None:
        self.cache.notice(topics)
        # A command that does not watch has no probing loop that would refresh the cache.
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
