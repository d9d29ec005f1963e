"""Tells from the header of a program whether Windows could load it."""

import os
import struct
from typing import Any, BinaryIO

from netready.host.facts import Binary

_SECTION_BYTES = 40


def inspect_binary(file: BinaryIO) -> Binary:
    if file.read(2) != b"MZ":
        return Binary("other")
    try:
        (start,) = _unpack(file, 0x3C, "<I")
        signature, sections, optional_bytes = _unpack(file, start, "<4s2xH12xH2x")
        if signature != b"PE\0\0":
            return Binary("other")
        table = start + 24 + optional_bytes
        # Each section header gives the section's size and offset in the file. The program is truncated if the
        # file ends before one of its sections does.
        ends = [sum(_unpack(file, table + index * _SECTION_BYTES, "<16xII")) for index in range(sections)]
    except struct.error:
        return Binary("pe", truncated=True)
    return Binary("pe", truncated=max(ends, default=0) > os.fstat(file.fileno()).st_size)


def _unpack(file: BinaryIO, offset: int, layout: str) -> tuple[Any, ...]:
    file.seek(offset)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))
