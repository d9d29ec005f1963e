"""The namespace system calls that Python 3.11 does not wrap."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

NEW_MOUNT = 0x00020000
NEW_USER = 0x10000000
NEW_PID = 0x20000000
NEW_NET = 0x40000000

_MS_BIND = 0x1000
_MS_REC = 0x4000
_MS_PRIVATE = 0x40000
_MNT_DETACH = 2
_PR_SET_PDEATHSIG = 1

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result, action):
    if result != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{action}: {os.strerror(code)}")


def _mount(source, target, kind, flags, options=None):
    result = _libc.mount(
        os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options
    )
    _check(result, f"mount {target}")


def unshare(flags):
    _check(_libc.unshare(flags), "unshare")


def join_network(descriptor):
    _check(_libc.setns(descriptor, NEW_NET), "setns")


def join_mounts(descriptor):
    _check(_libc.setns(descriptor, NEW_MOUNT), "setns")


def unshare_mounts():
    unshare(NEW_MOUNT)
    _mount("none", "/", "none", _MS_REC | _MS_PRIVATE)


def mount(kind, target, options=""):
    _mount(kind, target, kind, 0, options.encode() or None)


def bind(source, target):
    _mount(source, target, "none", _MS_BIND | _MS_REC)


def unmount(target):
    _check(_libc.umount2(os.fsencode(target), _MNT_DETACH), f"unmount {target}")


def die_with_parent(signal_number):
    _check(_libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal_number), 0, 0, 0), "prctl")


def in_own_thread(function):
    """Namespaces belong to a thread, so a throwaway one can change them without disturbing the caller."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result()
