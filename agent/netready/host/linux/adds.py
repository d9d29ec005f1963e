"""Sees how the container runtime's own ADDs end, from the names in libcni's cache directory.

containerd runs the loopback plugin beside the network's, and libcni keeps a file for each that succeeds:

    NETWORK-ID-eth0 appears, and stays               the ADD worked
    it goes again at once                            the runtime refused its result, as with no address
    cni-loopback-ID-lo comes and goes, and no other  it failed
    cni-loopback-ID-lo stays alone                   it hangs

CRI-O, and containerd with use_internal_loopback, leave a trace of success only.
These files are never opened, because they hold the plugins' whole config.
"""

import asyncio
import contextlib
import logging
import re
from collections import deque
from collections.abc import Callable

from asyncinotify import Inotify, Mask, Watch
from tenacity import AsyncRetrying, before_sleep_log, retry_if_exception_type, wait_fixed

from netready.host.cache import Topics
from netready.host.facts import HANGS_AFTER, Add, Unreadable
from netready.host.files import Files
from netready.host.hangs import HangGuard
from netready.host.linux import procfs

log = logging.getLogger(__name__)

_PARENT, _RESULTS = "/var/lib/cni", "/var/lib/cni/results"
_CACHE_FILE = re.compile(r"(?P<network>.+)-(?P<sandbox>[0-9a-f]{64})-.+")
_APPEARED = Mask.CREATE | Mask.MOVED_TO
_REPLACED = Mask.DELETE_SELF | Mask.MOVE_SELF | Mask.Q_OVERFLOW
_RETRY_AFTER = 30.0
_WORKED_AFTER = 1.0
_MOST_REMEMBERED = 512


class AddWatch:
    def __init__(self, files: Files, on_add: Callable[[Add], None]) -> None:
        self._files = files
        self._on_add = on_add
        self._guard = HangGuard(lambda _: None, procfs.devices)
        # For each pod sandbox whose ADD is under way, a timer will report that the ADD worked or hangs. If
        # libcni's file for the sandbox is removed first, the timer is cancelled and the ADD has failed.
        self._under_way: dict[str, asyncio.TimerHandle] = {}
        # libcni has already written the pod network's file for these sandboxes. The loopback plugin runs in
        # parallel, so its file may come later, and must not be taken for the start of a new ADD.
        self._networked: deque[str] = deque(maxlen=_MOST_REMEMBERED)

    async def run(self) -> None:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type((OSError, Unreadable)),
            wait=wait_fixed(_RETRY_AFTER),
            before_sleep=before_sleep_log(log, logging.DEBUG),
        )
        while True:
            await retrying(self._watch_until_replaced)

    async def _watch_until_replaced(self) -> None:
        try:
            with Inotify(cache_size=64) as inotify:
                await self._follow(inotify)
        finally:
            while self._under_way:
                self._under_way.popitem()[1].cancel()

    async def _follow(self, inotify: Inotify) -> None:
        """Follows libcni's cache directory until it is made or removed, or until events are lost."""
        # /var/lib/cni is watched too, since the runtime makes `results` in it only for the node's first pod.
        parent, results = await self._watch(inotify, _PARENT), await self._watch(inotify, _RESULTS)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if parent or results else _RETRY_AFTER):
                async for event in inotify:
                    if event.mask & _REPLACED or (event.watch is parent and str(event.name) == "results"):
                        return
                    if event.watch is results:
                        self._notice(str(event.name), appeared=bool(event.mask & _APPEARED))

    async def _watch(self, inotify: Inotify, path: str) -> Watch | None:
        def add(topics: Topics) -> Watch | None:
            with self._files.located(path, topics) as real:
                mask = _APPEARED | Mask.DELETE | Mask.DELETE_SELF | Mask.MOVE_SELF | Mask.ONLYDIR
                return inotify.add_watch(real, mask) if real else None

        return await self._guard.once(add, set())

    def _notice(self, name: str, appeared: bool) -> None:
        if not (file := _CACHE_FILE.fullmatch(name)):
            return
        sandbox, is_loopback = file["sandbox"], file["network"] == "cni-loopback"
        if sandbox in self._networked and (appeared or is_loopback):
            return
        if timer := self._under_way.pop(sandbox, None):
            timer.cancel()
        if not is_loopback and appeared:
            self._networked.append(sandbox)
            self._declare_later(sandbox, _WORKED_AFTER, "worked")
        elif appeared:
            self._declare_later(sandbox, HANGS_AFTER, "hangs")
        elif timer:
            self._on_add("failed")

    def _declare_later(self, sandbox: str, seconds: float, add: Add) -> None:
        def declare() -> None:
            del self._under_way[sandbox]
            self._on_add(add)

        self._under_way[sandbox] = asyncio.get_running_loop().call_later(seconds, declare)
