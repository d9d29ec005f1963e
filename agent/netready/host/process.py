"""Runs a command with a deadline and a cap on its output, and leaves nothing of it behind."""

import asyncio
import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import IO

from netready.host import hangs
from netready.host.cache import Topics
from netready.host.facts import TIMED_OUT, Exit
from netready.host.linux import constants
from netready.util.pacing import Alarm

MAX_OUTPUT_BYTES = 4096
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PR_SET_CHILD_SUBREAPER = 36
_DRAIN_BYTES = 65536
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1

if sys.version_info < (3, 11, 5):
    # Its vfork holds the GIL until the exec, so a hung exec would stop every thread.
    subprocess._USE_VFORK = False  # type: ignore[misc]

_running: set[int] = set()
# For each command that is being started, and whose id is not known yet: whether a sweep waits for it.
_starting: dict[object, bool] = {}
# A sweep is left to the last of these. With no child alive it needs no psutil, which takes 1 MiB.
_awaited: set[int] = set()


async def run(
    guard: hangs.HangGuard,
    topics: Topics,
    command: Sequence[str],
    environment: Mapping[str, str],
    stdin: str,
    seconds: float,
    executable: str = "",
    errors: Callable[[bytes], None] | None = None,
    sweeps_wait: bool = False,
) -> Exit:
    """`errors` is given its standard error, part by part. `sweeps_wait` is for a brief, rare command."""
    stderr = subprocess.DEVNULL if errors is None else subprocess.PIPE
    try:
        with _unswept():
            child = await guard.once(
                lambda _: _start(command, environment, stdin, stderr, executable), topics, _drop
            )
            claim(child.pid)
            if sweeps_wait:
                _awaited.add(child.pid)
    except OSError as error:
        return Exit(None, error=error.strerror or str(error))
    printed = bytearray()

    def keep_start(part: bytes) -> None:
        printed.extend(part[: MAX_OUTPUT_BYTES - len(printed)])

    pipes = ((child.stdout, keep_start), (child.stderr, errors))
    outputs = [_Output(pipe, take) for pipe, take in pipes if pipe and take]
    try:
        async with asyncio.timeout(seconds):
            await _wait(child.pid, outputs)
    except TimeoutError:
        return Exit(None, error=TIMED_OUT)
    finally:
        for output in outputs:
            output.drain()
        _close_pipes(child)
        await finish(child.pid, child)
    return Exit(child.returncode, printed.decode(errors="replace"))


@contextlib.contextmanager
def _unswept() -> Iterator[None]:
    _starting[entry := object()] = False
    try:
        yield
    finally:
        if _starting.pop(entry):
            sweep()


def _close_pipes(child: "subprocess.Popen[bytes]") -> None:
    for pipe in filter(None, (child.stdout, child.stderr)):
        pipe.close()


def _drop(child: "subprocess.Popen[bytes]") -> None:
    """Ends a command that started after the wait for it was given up."""
    _close_pipes(child)
    # A later sweep reaps it.
    if child.poll() is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


def _start(
    command: Sequence[str], environment: Mapping[str, str], stdin: str, stderr: int, executable: str
) -> "subprocess.Popen[bytes]":
    """Not through asyncio, whose wait() also waits for any forked child that holds the pipe."""
    _adopt_orphans()
    hangs.touch("", executable or command[0])
    # An in-memory file, not a pipe, so that a command that never reads its input cannot block us.
    with open(constants.memfd_create(b"stdin"), "w+b") as source:
        source.write(stdin.encode())
        source.seek(0)
        return subprocess.Popen(
            command,
            executable=executable or None,
            env={"PATH": PATH, **environment},
            cwd="/",
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )


class _Output:
    """Empties a pipe at a bounded rate, so a flood costs little."""

    def __init__(self, pipe: IO[bytes], take: Callable[[bytes], None]) -> None:
        self._descriptor = pipe.fileno()
        self._take = take
        os.set_blocking(self._descriptor, False)

    def drain(self) -> bool:
        try:
            part = os.read(self._descriptor, _DRAIN_BYTES)
        except BlockingIOError:
            return False
        self._take(part)
        return bool(part)


async def _wait(pid: int, outputs: Sequence[_Output]) -> None:
    """Wakes as the process ends where the kernel has pidfds, and by polling alone where it has not."""
    loop, ended, pause = asyncio.get_running_loop(), Alarm(), _FIRST_PAUSE
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, AttributeError):
            stack.callback(os.close, descriptor := os.pidfd_open(pid))
            loop.add_reader(descriptor, ended.ring)
            stack.callback(loop.remove_reader, descriptor)
        while not has_ended(pid):
            busy = [output for output in outputs if output.drain()]
            pause = _FIRST_PAUSE if busy else min(pause * 2, _LONGEST_PAUSE)
            await ended.wait(pause)


async def _until(done: Callable[[], bool]) -> None:
    pause = _FIRST_PAUSE
    while not done():
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)


def start_worker(command: Sequence[str], control: socket.socket) -> "subprocess.Popen[bytes]":
    """A long-lived process of the agent's own, which takes orders on its standard input."""
    _adopt_orphans()
    nowhere = subprocess.DEVNULL
    child = subprocess.Popen(
        command, stdin=control.fileno(), stdout=nowhere, stderr=nowhere, start_new_session=True
    )
    claim(child.pid)
    return child


def claim(pid: int) -> int:
    """Keeps sweep() from killing this process, and the session that it leads, until finish()."""
    _running.add(pid)
    return pid


def has_ended(pid: int) -> bool:
    # Not reaped yet: the id stays ours until its group has been killed.
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


async def finish(pid: int, child: "subprocess.Popen[bytes] | None" = None) -> None:
    """Kills a claimed process and all that it started."""

    def reaped() -> bool:
        try:
            return child.poll() is not None if child else os.waitpid(pid, os.WNOHANG)[0] == pid
        except ChildProcessError:
            return False  # not adopted yet

    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    try:
        # A process stuck in the kernel ignores the signal. A later sweep reaps it.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await _until(reaped)
                _disclaim(pid)
                await _until(lambda: not sweep())
    finally:
        _disclaim(pid)


def _disclaim(pid: int) -> None:
    _running.discard(pid)
    _awaited.discard(pid)


@cache
def _adopt_orphans() -> None:
    """What a command leaves behind becomes this process's child, even from a session of its own."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def sweep() -> bool:
    """Kills and reaps adopted processes. True if there were any."""
    if _awaited:
        return False
    if _starting:
        _starting.update(dict.fromkeys(_starting, True))
        return False
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    import psutil

    found = False
    for child in psutil.Process().children():
        with contextlib.suppress(OSError):
            # A child in our own session is a library's, which will wait for it.
            if os.getsid(child.pid) not in {os.getsid(0), *_running}:
                found = True
                os.kill(child.pid, signal.SIGKILL)
                os.waitpid(child.pid, os.WNOHANG)
    return found
