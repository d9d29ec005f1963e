"""Parts of Linux that Python leaves out when it is built against an old C library, as conda's is."""

import ctypes
import os

O_PATH = 0o10000000
CLOCK_BOOTTIME = 7
_MFD_CLOEXEC = 1


def memfd_create(name: bytes) -> int:
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name, _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor
