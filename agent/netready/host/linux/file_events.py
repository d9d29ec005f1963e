"""Watches directories with inotify, and tells the read cache which file or listing has changed."""

import contextlib
import errno
import logging
from collections.abc import Callable, Hashable, Iterable

from asyncinotify import Inotify, Mask, Watch

from netready.host.cache import UNANNOUNCED

log = logging.getLogger(__name__)

# Every read of a file also has the topic ALL_FILES, so that all can be repeated if inotify loses events.
ALL_FILES = "files"
_ENTRIES = Mask.CREATE | Mask.DELETE | Mask.MOVE
_MASK = _ENTRIES | Mask.CLOSE_WRITE | Mask.ATTRIB | Mask.DELETE_SELF | Mask.MOVE_SELF | Mask.ONLYDIR


class FileEvents:
    def __init__(self, notice: Callable[[Iterable[Hashable]], None]) -> None:
        self._notice = notice
        self._inotify = Inotify(cache_size=64)
        self._by_path: dict[str, Watch] = {}
        self._warned = False

    def topic(self, directory: str, name: str | None) -> Hashable:
        """Watches a directory, and returns the topic of a name in it, or of its listing if `name` is None.

        Call this before reading the file, so that no change is missed in between.
        """
        # This runs in a reading thread, and the event loop may clear `_by_path` at any moment, so the watch
        # is looked up only once.
        watch = self._by_path.get(directory)
        if watch is None:
            try:
                watch = self._by_path[directory] = self._inotify.add_watch(directory, _MASK)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.ENOMEM) and not self._warned:
                    self._warned = True
                    log.warning("out of inotify watches; changes to %s show only at a resync", directory)
                return UNANNOUNCED
        return (watch, name)

    def prune(self, topics: Iterable[Hashable]) -> None:
        """Removes the inotify watches that no cached read depends on.

        The watch of each path is forgotten too, since a mount can put another directory there with no event.
        """
        used = {topic[0] for topic in topics if isinstance(topic, tuple)}
        for watch in set(self._inotify.watches) - used:
            with contextlib.suppress(OSError):
                self._inotify.rm_watch(watch)
        self._by_path.clear()

    async def run(self) -> None:
        with self._inotify:
            async for event in self._inotify:
                # Any event but a finished write may mean that a watched path now leads to another directory.
                if not event.mask & Mask.CLOSE_WRITE:
                    self._by_path.clear()
                if event.name is None:
                    self._notice([ALL_FILES])
                elif event.mask & _ENTRIES:
                    self._notice([(event.watch, str(event.name)), (event.watch, None)])
                else:
                    self._notice([(event.watch, str(event.name))])
