"""A cgroup for each lab node, so that all that its kubelet and containerd create can be removed again."""

import contextlib
import errno
import fcntl
import os
import secrets
import shlex
from pathlib import Path

from fulllab.prepare import locked
from lab.waiting import wait_for

_PREFIX = "netready-lab-"
_TOP = Path("/sys/fs/cgroup")


class NodeCgroup:
    def __init__(self):
        self._mounts = _mounts()
        self._unified = _TOP in self._mounts
        name = _PREFIX + secrets.token_hex(4)
        parents = [self._parent(mount) for mount in self._mounts]
        self._directories = [parent / name for parent in parents]
        with locked("cgroups"):
            for parent in parents:
                _sweep(parent)
            self._claims = [_create(directory) for directory in self._directories]

    def join_script(self):
        """Shell commands that move the shell into this cgroup."""
        return "\n".join(f"echo $$ > {shlex.quote(str(path))}/cgroup.procs" for path in self._directories)

    def mount_script(self):
        """Shell commands that show it as the root, for a new cgroup namespace with a new /sys."""
        if self._unified:
            # A cgroup that hands controllers down may hold no process itself.
            return f"""
                mount -t cgroup2 cgroup2 {_TOP}
                mkdir {_TOP}/init
                for pid in $(cat {_TOP}/cgroup.procs); do echo $pid > {_TOP}/init/cgroup.procs || true; done
                sed 's/[a-z_]*/+&/g' {_TOP}/cgroup.controllers > {_TOP}/cgroup.subtree_control
            """
        commands = [f"mount -t tmpfs tmpfs {_TOP}"]
        for mount, (kind, options) in self._mounts.items():
            commands.append(f"mkdir {mount}; mount -t {kind} -o {','.join(options)} {kind} {mount}")
        return "\n".join(commands)

    def close(self):
        for directory, claim in zip(self._directories, self._claims, strict=True):
            wait_for(lambda directory=directory: _remove(directory), f"{directory} to empty")
            os.close(claim)

    def _parent(self, mount):
        """Under cgroup v1, stay inside the caller's limits. Under v2, only the root can delegate."""
        _, options = self._mounts[mount]
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = mount / path.lstrip("/")
            if controllers.split(",")[0] in options and own.is_dir():
                return own
        return mount


def _mounts():
    entries = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return {
        Path(target): (kind, options.split(","))
        for _, target, kind, options, *_ in entries
        if kind in ("cgroup", "cgroup2") and Path(target).is_relative_to(_TOP)
    }


def _create(directory):
    directory.mkdir()
    # A new v1 cpuset has no CPUs, and takes no process until it is given some.
    if (directory / "cpuset.mem_exclusive").exists():
        for name in ("cpuset.cpus", "cpuset.mems"):
            (directory / name).write_text((directory.parent / name).read_text())
    return _claim(directory)


def _claim(directory):
    """A lock that lasts as long as this process, or None if a living run has it."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def _sweep(parent):
    """Cgroups outlive the sandbox, so remove the empty ones of any run that was killed."""
    for directory in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(FileNotFoundError):
            if (claim := _claim(directory)) is not None:
                _remove(directory)
                os.close(claim)


def _remove(directory):
    try:
        for path, _, _ in os.walk(directory, topdown=False):
            os.rmdir(path)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return False
    return True
