"""Which host paths a container can see, and whether they are still the host's."""

import os
import posixpath
from collections.abc import Iterable

from netready.host import hangs
from netready.host.facts import MOUNT_STALE, NOT_MOUNTED, Unreadable
from netready.host.linux import mountinfo
from netready.host.linux.mountinfo import within


class Mounts:
    def __init__(self, root: str, paths: Iterable[str]) -> None:
        self._root = root
        self._paths = sorted((self.tidy(posixpath.normpath(path)) for path in paths), key=len, reverse=True)
        self._sources = self._read_sources()
        self._stale: set[str] = set()

    @staticmethod
    def tidy(path: str) -> str:
        """Turns /var/run into /run. Every host has that symlink, but a container cannot see it."""
        return path.removeprefix("/var") if within(path, "/var/run") else path

    def leads_to_one(self, path: str) -> bool:
        return any(within(mount, path) or within(path, mount) for mount in self._paths)

    def require(self, path: str) -> None:
        """Raises unless what was read at this path is what the host has there."""
        mount = next((mount for mount in self._paths if within(path, mount)), None)
        try:
            if mount is None:
                raise FileNotFoundError
            hangs.touch(self._root, mount)
            # A deleted directory sends no event while a mount holds it.
            deleted = os.stat(self._root + mount).st_nlink == 0
        except FileNotFoundError:
            raise Unreadable(NOT_MOUNTED, f"{path} is not mounted into the agent's container") from None
        if deleted or mount in self._stale:
            raise Unreadable(MOUNT_STALE, f"{mount} was deleted or moved on the host after it was mounted")

    def changed(self) -> bool:
        """Looks for mounts whose source has been deleted or renamed. True if the set of them has changed."""
        before = self._stale
        self._stale = {
            mount
            for mount, source in self._read_sources().items()
            if source != self._sources.get(mount, source) or source.endswith("//deleted")
        }
        return self._stale != before

    def _read_sources(self) -> dict[str, str]:
        table = mountinfo.by_target()
        return {path: table[self._root + path].source for path in self._paths if self._root + path in table}
