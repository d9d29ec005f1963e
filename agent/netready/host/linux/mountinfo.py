"""The kernel's table of mounts. Reading it asks no file system, so it cannot hang."""

import re
from typing import NamedTuple


class Mount(NamedTuple):
    device: str
    # The directory on that device that is mounted.
    source: str
    # Unique to the mount, and so to its namespace.
    number: str
    kind: str
    options: tuple[str, ...]
    # Those of the file system, which all its mounts share.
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
    return table.get(max((target for target in table if within(path, target)), key=len, default=""))
