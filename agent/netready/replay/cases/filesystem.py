"""Simulates the file system that a case describes. It answers file reads as host/files.py does."""

import os
import posixpath
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

from netready.host import contents
from netready.host.facts import FILE_TOO_LARGE, Binary, FileInfo, Storage, Unreadable
from netready.host.files import MAX_FILE_BYTES

_MAX_LINKS = 40


@dataclass(frozen=True)
class FileEntry:
    kind: Literal["file", "directory", "socket", "link"] = "file"
    # For a symbolic link, `text` is the link's target.
    text: str = ""
    executable: bool = False
    modified: float = 0.0
    # `storage` says whether a directory's file system is writable, full and so on. Subdirectories inherit it.
    storage: Storage | None = None

    @property
    def data(self) -> bytes:
        return self.text.encode(errors="surrogateescape")


class FileSystem:
    def __init__(self, entries: Mapping[str, FileEntry]) -> None:
        # Every real host links /var/run to /run, so a case need not say so.
        self._entries = {
            "/": FileEntry("directory"),
            "/var": FileEntry("directory"),
            "/var/run": FileEntry("link", "/run"),
        }
        for path, entry in sorted(entries.items(), key=lambda pair: pair[1].kind != "link"):
            place = posixpath.join(self.resolved(posixpath.dirname(path)), posixpath.basename(path))
            self._entries[place := posixpath.normpath(place)] = entry
            while (place := posixpath.dirname(place)) != "/":
                self._entries.setdefault(place, FileEntry("directory"))

    def resolved(self, path: str) -> str:
        """Returns the path with its symbolic links followed, whether or not a file exists there."""
        reached, links = "/", 0
        remaining = path.split("/")[::-1]
        while remaining:
            step = posixpath.normpath(posixpath.join(reached, remaining.pop()))
            entry = self._entries.get(step)
            if entry and entry.kind == "link" and (links := links + 1) <= _MAX_LINKS:
                reached = "/" if entry.text.startswith("/") else reached
                remaining += entry.text.split("/")[::-1]
            else:
                reached = step
        return reached

    def stat(self, path: str) -> FileInfo | None:
        entry = self._entries.get(self.resolved(path))
        if entry is None or entry.kind == "link":
            return None
        if entry.kind != "file":
            return FileInfo(entry.kind)
        return FileInfo(
            "file", len(entry.data), entry.executable, entry.modified, str(zlib.crc32(entry.data))
        )

    def text(self, path: str) -> str | None:
        entry = self._file(path)
        if entry and len(entry.data) > MAX_FILE_BYTES:
            raise Unreadable(FILE_TOO_LARGE, f"{path} is larger than the limit of 1 MiB")
        return entry.text if entry else None

    def listing(self, path: str) -> tuple[str, ...] | None:
        if self.stat(path) != FileInfo("directory"):
            return None
        directory = self.resolved(path)
        names = [
            posixpath.basename(place)
            for place, entry in self._entries.items()
            if posixpath.dirname(place) == directory and entry.kind != "directory"
        ]
        return tuple(sorted(names, key=os.fsencode))

    def empty_files(self, directory: str) -> tuple[str, ...]:
        files = {name: self._file(posixpath.join(directory, name)) for name in self.listing(directory) or ()}
        return tuple(name for name, entry in files.items() if entry and not entry.text)

    def contains(self, path: str, wanted: str) -> bool:
        return wanted in (self.text(path) or "")

    def binary(self, path: str) -> Binary | None:
        entry = self._file(path)
        if entry is None:
            return None
        return Binary(
            "elf" if entry.text[:4] == "\x7fELF" else "script" if entry.text[:2] == "#!" else "other"
        )

    def token_expiry(self, kubeconfig: str) -> float | None:
        return contents.token_expiry(self.text(kubeconfig) or "")

    def toml(self, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]) -> Any:
        text = self.text(path)
        return None if text is None else contents.toml_tables(text, path, tables, keys)

    def toml_remains(self, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]) -> Any:
        text = self.text(path)
        if text is None:
            return None
        return contents.toml_tables(contents.toml_remains(text, path), path, tables, keys)

    def storage(self, directory: str) -> Storage:
        place = PurePosixPath(self.resolved(directory))
        above = (self._entries.get(str(ancestor)) for ancestor in (place, *place.parents))
        return next((entry.storage for entry in above if entry and entry.storage), "writable")

    def _file(self, path: str) -> FileEntry | None:
        entry = self._entries.get(self.resolved(path))
        return entry if entry and entry.kind == "file" else None
