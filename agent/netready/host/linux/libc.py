"""The system calls and constants of Linux that Python lacks.

Python has no prctl, and leaves out the rest when it is built against an old C library, as conda's is.
"""

import ctypes
import os

O_PATH = 0o10000000
CLOCK_BOOTTIME = 7
_MFD_CLOEXEC = 1
_PR_SET_CHILD_SUBREAPER = 36


def memfd_create(name: bytes) -> int:
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name, _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor


def adopt_orphans() -> None:
    """Makes this process the parent of whatever its commands leave behind, even in another session."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
