"""Reads the facts in /proc and /sys that psutil does not have, or cannot give safely."""

import os
import re
import time
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import NamedTuple

import psutil

from netready.host.facts import Reply, TcpPort
from netready.model import Family
from netready.util.paths import within

# Python lacks O_PATH and CLOCK_BOOTTIME when it is built against an old C library, as conda's is.
O_PATH = 0o10000000
_CLOCK_BOOTTIME = 7
_TCP_ESTABLISHED, _TCP_LISTEN = "01", "0A"
_ACCEPTS_CONNECTIONS = b"00010000"


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def process_age() -> float:
    """Returns how many seconds ago the agent's process started."""
    # psutil's start time includes a boot time that is rounded to the second. Subtracting that boot time
    # cancels the rounding.
    started_after_boot = psutil.Process().create_time() - psutil.boot_time()
    return time.clock_gettime(_CLOCK_BOOTTIME) - started_after_boot


def sysctl(name: str) -> str | None:
    try:
        with open(f"/proc/sys/{name}", "rb", buffering=0) as file:
            return " ".join(file.read(4096).decode(errors="replace").split())
    except (FileNotFoundError, NotADirectoryError):
        return None


def neighbour_entries(family: Family) -> int | None:
    try:
        with open(f"/proc/net/stat/{'arp' if family == 4 else 'ndisc'}_cache") as table:
            return int(table.readlines()[1].split()[0], 16)
    except FileNotFoundError:
        return None


def virtual_functions(host_root: str) -> dict[str, int]:
    links = Path(f"{host_root}/sys/class/net")
    # A pod on the host's network finds the host's links in its own /sys, so the host's /sys need not be
    # mounted.
    devices = (links if links.is_dir() else Path("/sys/class/net")).glob("*/device/sriov_numvfs")
    return {path.parts[-3]: sum(1 for _ in path.parent.glob("virtfn*/driver")) for path in sorted(devices)}


def tcp_port(port: int, family: Family) -> TcpPort:
    """Says whether a TCP port has a listener and a connection, from the kernel's socket table.

    The table lists listeners first, so reading can stop at the port's first established connection.

    psutil.net_connections() is not used because it visits the open files of every process, and calls stat()
    on the path of each deleted one. That call hangs if the file was on a dead file system.
    """
    ending, listening = f":{port:04X}", False
    with open("/proc/self/net/tcp" if family == 4 else "/proc/self/net/tcp6") as table:
        for line in table:
            _, local, remote, state, _ = line.split(maxsplit=4)
            listening |= state == _TCP_LISTEN and local.endswith(ending)
            if state == _TCP_ESTABLISHED and (local.endswith(ending) or remote.endswith(ending)):
                return TcpPort(listening, True)
    return TcpPort(listening, False)


def unix_listener(file_name: str) -> Reply:
    """Looks for a listening unix socket of this name. psutil does not say whether a unix socket listens."""
    ending = os.fsencode(f"/{file_name}\n")
    with open("/proc/self/net/unix", "rb") as table:
        found = any(line.endswith(ending) and line.split()[3] == _ACCEPTS_CONNECTIONS for line in table)
    return Reply() if found else Reply(error="nothing listens")


def pin_socket(path: str) -> FileIO | None:
    """Opens a socket's file, so that connecting later has no path to look up. Returns None if it is gone."""
    try:
        pinned = FileIO(path, opener=lambda name, _: os.open(name, O_PATH))
    except (FileNotFoundError, IsADirectoryError):
        return None
    # The result of access() is not needed. connect() will make the same permission check in the event loop,
    # so if that check hangs on a dead file system, it should hang here first, in a thread.
    os.access(short_path(pinned), os.W_OK)
    return pinned


def short_path(pinned: FileIO) -> str:
    """Returns a short path to an open socket file, as its real path may exceed the limit of 107 bytes."""
    return f"/proc/self/fd/{pinned.fileno()}"


class Mount(NamedTuple):
    device: str
    # `source` is the directory within the file system that is mounted. mountinfo calls it the mount's root.
    source: str
    # A mount's id is unique, so two processes whose tables share an id are in one mount namespace.
    id: str
    kind: str
    options: tuple[str, ...]
    # `shared_options` are the superblock's options, which all mounts of the file system share.
    shared_options: tuple[str, ...]


def mount_table(process: str = "self") -> dict[str, Mount]:
    """Returns a process's mounts by mount point. Reading them asks no file system, so it cannot hang.

    psutil.disk_partitions() cannot replace this. It has no mount's id, device number or root, it mixes a
    mount's options with those of its file system, and it cannot read the table of another process.
    """
    with open(f"/proc/{process}/mountinfo", errors="surrogateescape") as table:
        rows = [line.rstrip("\n").split(" ") for line in table]
    return {re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), row[4]): _mount(row) for row in rows}


def _mount(row: list[str]) -> Mount:
    kind = row[row.index("-", 6) + 1]
    return Mount(row[2], row[3], row[0], kind, tuple(row[5].split(",")), tuple(row[-1].split(",")))


def mount_holding(path: str, table: dict[str, Mount]) -> Mount | None:
    """Returns the innermost mount that contains the path."""
    return table.get(max((target for target in table if within(path, target)), key=len, default=""))


def devices() -> Callable[[str], str]:
    """Returns a function that names the device of a path, by the mounts as they are now."""
    table = mount_table()
    return lambda path: mount.device if (mount := mount_holding(path, table)) else ""
