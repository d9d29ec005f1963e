"""Reads the host's files. A subclass for each operating system resolves paths and opens files."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO

from netready.host.cache import Topics
from netready.host.facts import FILE_TOO_LARGE, FileInfo, Unreadable

MAX_FILE_BYTES = 1024 * 1024

Watcher = Callable[[str, str | None], Hashable]


class Files(ABC):
    def __init__(self, root: str, watch: Watcher | None = None) -> None:
        self.root = root.rstrip("/")
        self._watch = watch

    @abstractmethod
    def located(self, path: str, topics: Topics) -> AbstractContextManager[str | None]:
        """Turns a path on the host into one that the agent can open, or None if the host has no such file."""

    @abstractmethod
    def _open(self, real: str) -> int:
        """Opens a file for reading, and returns its descriptor."""

    @abstractmethod
    def _is_executable(self, real: str, found: os.stat_result) -> bool: ...

    @contextmanager
    def opened(self, path: str, topics: Topics) -> Iterator[BinaryIO | None]:
        """Opens a regular file. Anything else gives None, since a pipe or a device could block."""
        with self.located(path, topics) as real:
            if real is None or not os.path.isfile(real):
                yield None
                return
            try:
                descriptor = self._open(real)
            except FileNotFoundError:
                yield None
                return
            with open(descriptor, "rb") as file:
                yield file

    def stat(self, path: str, topics: Topics) -> FileInfo | None:
        with self.located(path, topics) as real:
            try:
                found = os.stat(real) if real else None
            except FileNotFoundError:
                found = None
        if not real or found is None:
            return None
        if stat.S_ISREG(found.st_mode):
            stamp = f"{found.st_ino}-{found.st_size}-{found.st_ctime_ns}"
            return FileInfo("file", found.st_size, self._is_executable(real, found), found.st_mtime, stamp)
        if stat.S_ISDIR(found.st_mode):
            return FileInfo("directory")
        return FileInfo("socket" if stat.S_ISSOCK(found.st_mode) else "other")

    def text(self, path: str, topics: Topics) -> str | None:
        with self.opened(path, topics) as file:
            if file and os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise Unreadable(FILE_TOO_LARGE, f"{path} is larger than the limit of 1 MiB")
            return file.read().decode(errors="surrogateescape") if file else None

    def listing(self, path: str, topics: Topics) -> tuple[str, ...] | None:
        with self.located(path, topics) as real:
            if real is None:
                return None
            if self._watch:
                topics.add(self._watch(real, None))
            try:
                with os.scandir(real) as entries:
                    names = [entry.name for entry in entries if not entry.is_dir(follow_symlinks=False)]
            except (FileNotFoundError, NotADirectoryError):
                return None
        return tuple(sorted(names, key=os.fsencode))
