"""Reads the kernel's table of mounts. That asks no file system, so it cannot hang.

psutil.disk_partitions() cannot replace this. It has no mount's id, device number or root, it mixes a
mount's options with those of its file system, and it cannot read the table of another process.
"""

import re
from typing import NamedTuple


class Mount(NamedTuple):
    device: str
    # This is the directory of the device that is mounted. The kernel calls it the root of the mount.
    source: str
    # The id is unique to the mount, so two tables that share an id belong to one mount namespace.
    id: str
    kind: str
    options: tuple[str, ...]
    # These options belong to the file system, so all of its mounts share them.
    shared_options: tuple[str, ...]


def within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def by_target(process: str = "self") -> dict[str, Mount]:
    with open(f"/proc/{process}/mountinfo", errors="surrogateescape") as table:
        rows = [line.rstrip("\n").split(" ") for line in table]
    return {re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), row[4]): _mount(row) for row in rows}


def _mount(row: list[str]) -> Mount:
    kind = row[row.index("-", 6) + 1]
    return Mount(row[2], row[3], row[0], kind, tuple(row[5].split(",")), tuple(row[-1].split(",")))


def holding(path: str, table: dict[str, Mount]) -> Mount | None:
    """The innermost mount that contains the path."""
    return table.get(max((target for target in table if within(path, target)), key=len, default=""))
