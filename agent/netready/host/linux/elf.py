"""Tells from the header of a program whether Linux could run it on this machine."""

import os
import struct
from functools import cache
from typing import BinaryIO

from netready.host.facts import Binary

_PT_LOAD = 1
# By ELF's machine numbers, an x86-64 kernel also runs i386 programs, and an arm64 kernel runs arm programs.
_ALSO_RUNS = {62: 3, 183: 40}


def inspect_binary(file: BinaryIO) -> Binary:
    noexec = bool(os.fstatvfs(file.fileno()).f_flag & os.ST_NOEXEC)
    head = file.read(64)
    if not head.startswith(b"\x7fELF"):
        return Binary("script" if head.startswith(b"#!") else "other", noexec=noexec)
    try:
        truncated = _loaded_size(file, head) > os.fstat(file.fileno()).st_size
    except (struct.error, OSError, OverflowError, ValueError):
        return Binary("elf", truncated=True, noexec=noexec)
    foreign = _machine(head) not in (_own_machine(), _ALSO_RUNS.get(_own_machine()))
    return Binary("elf", truncated, foreign, noexec)


def _machine(head: bytes) -> int:
    return int.from_bytes(head[18:20], "big" if head[5] == 2 else "little")


@cache
def _own_machine() -> int:
    with open("/proc/self/exe", "rb") as interpreter:
        return _machine(interpreter.read(20))


def _loaded_size(file: BinaryIO, head: bytes) -> int:
    """Returns the offset at which an ELF file's last loadable segment ends. A shorter file cannot run."""
    order = ">" if head[5:6] == b"\x02" else "<"
    wide = head[4:5] == b"\x02"
    start, entry_size, count = struct.unpack_from(order + ("32xQ14xHH" if wide else "28xI10xHH"), head)
    file.seek(start)
    table = file.read(min(entry_size * count, 65536))
    layout = order + ("I4xQ16xQ" if wide else "II8xI")
    segments = (struct.unpack_from(layout, table, index * entry_size) for index in range(count))
    return max((int(offset + size) for kind, offset, size in segments if kind == _PT_LOAD), default=0)
