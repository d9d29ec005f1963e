"""The kernel's table of mounts. Reading it asks no file system, so it cannot hang."""

import re
from typing import NamedTuple


class Mount(NamedTuple):
    device: str
    # The directory on that device that is mounted.
    source: str


def within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def by_target() -> dict[str, Mount]:
    with open("/proc/self/mountinfo", errors="surrogateescape") as table:
        rows = [line.split(" ", 5) for line in table]
    return {re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), row[4]): Mount(*row[2:4]) for row in rows}
