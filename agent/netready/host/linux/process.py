"""Runs a command with a deadline and a cap on its output, and leaves none of its processes behind.

The agent is a subreaper, so whatever a command leaves running becomes the agent's child. sweep() kills those
children, except in the sessions of commands that are still running, which claim() registers. A kubeconfig's
credential plugin does not run here, because it needs the user's terminal, may leave a browser open, and must
also run where there is no Linux.
"""

import asyncio
import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO

import psutil

from netready.host import hangs
from netready.host.cache import Topics
from netready.host.facts import TIMED_OUT, Exit, Unreadable
from netready.util.pacing import Wakeup

MAX_OUTPUT_BYTES = 4096
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_DRAIN_BYTES = 65536
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1
_MFD_CLOEXEC = 1
_PR_SET_CHILD_SUBREAPER = 36

if sys.version_info < (3, 11, 5):
    # Before Python 3.11.5, vfork holds the GIL until the exec, so a hung exec would stop every thread.
    subprocess._USE_VFORK = False  # type: ignore[misc]

_claimed: set[int] = set()
# sweep() would kill a new command as a leftover, because its pid is not known until it has started. So sweeps
# wait while any command has an entry here. The entry is True if a sweep was put off meanwhile.
_starting: dict[object, bool] = {}


async def run(
    guard: hangs.HangGuard,
    topics: Topics,
    command: Sequence[str],
    environment: Mapping[str, str],
    stdin: str,
    seconds: float,
    executable: str = "",
    errors: Callable[[bytes], None] | None = None,
    most_bytes: int = MAX_OUTPUT_BYTES,
) -> Exit:
    """Runs a command for up to `seconds`, and returns its exit code and the start of its output.

    Its standard error is passed to `errors` part by part, or else discarded.
    """
    stderr = subprocess.DEVNULL if errors is None else subprocess.PIPE
    try:
        with _sweeps_put_off():
            child = await guard.once(
                lambda _: _start(command, environment, stdin, stderr, executable), topics, _drop
            )
            claim(child.pid)
    except OSError as error:
        return Exit(None, error=error.strerror or str(error))
    printed = bytearray()

    def keep_start(part: bytes) -> None:
        printed.extend(part[: most_bytes - len(printed)])

    pipes = ((child.stdout, keep_start), (child.stderr, errors))
    outputs = [_Output(pipe, take) for pipe, take in pipes if pipe and take]
    try:
        async with asyncio.timeout(seconds):
            await _wait(child.pid, outputs)
    except TimeoutError:
        return Exit(None, error=TIMED_OUT)
    finally:
        for pipe in outputs:
            pipe.drain()
        _close_pipes(child)
        await finish(child.pid, child)
    return Exit(child.returncode, printed.decode(errors="replace"))


def output(command: Sequence[str], seconds: float) -> str | None:
    """Runs a tool from code that has no event loop. Returns what it printed, or None if it failed."""
    running = run(hangs.HangGuard(), set(), command, os.environ, "", seconds, most_bytes=sys.maxsize)
    try:
        ended = asyncio.run(running)
    except Unreadable:
        return None  # The tool is on a file system that does not answer.
    return ended.stdout if ended.ok else None


@contextlib.contextmanager
def _sweeps_put_off() -> Iterator[None]:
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
    """Kills a command that started only after its caller had given up. A later sweep reaps it."""
    _close_pipes(child)
    if child.poll() is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


def _start(
    command: Sequence[str], environment: Mapping[str, str], stdin: str, stderr: int, executable: str
) -> "subprocess.Popen[bytes]":
    """Starts a command with Popen, as asyncio's wait() would also wait for children that hold its pipe."""
    _adopt_orphans()
    hangs.touch("", executable or command[0])
    # The input is a file in memory. With a pipe, a command that never reads could block the agent.
    with open(_memfd_create(b"stdin"), "w+b") as source:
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


def _adopt_orphans() -> None:
    """Makes this process the parent of whatever its commands leave behind, even in another session."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _memfd_create(name: bytes) -> int:
    """Makes a file in memory through libc, because some builds of Python lack os.memfd_create()."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name, _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor


class _Output:
    """Empties a pipe a part at a time, so that a command that floods its output costs little CPU."""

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
    """Drains the pipes until the process ends. A pidfd signals the end, and older kernels are polled."""
    loop, ended, pause = asyncio.get_running_loop(), Wakeup(), _FIRST_PAUSE
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, AttributeError):
            stack.callback(os.close, descriptor := os.pidfd_open(pid))
            loop.add_reader(descriptor, ended.set)
            stack.callback(loop.remove_reader, descriptor)
        while not has_ended(pid):
            busy = [pipe for pipe in outputs if pipe.drain()]
            pause = _FIRST_PAUSE if busy else min(pause * 2, _LONGEST_PAUSE)
            await ended.wait(pause)


async def _until(done: Callable[[], bool]) -> None:
    pause = _FIRST_PAUSE
    while not done():
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)


def start_worker(command: Sequence[str], control: socket.socket) -> "subprocess.Popen[bytes]":
    """Starts a long-lived process of the agent's own, which takes orders on its standard input."""
    _adopt_orphans()
    nowhere = subprocess.DEVNULL
    child = subprocess.Popen(
        command, stdin=control.fileno(), stdout=nowhere, stderr=nowhere, start_new_session=True
    )
    claim(child.pid)
    return child


def claim(pid: int) -> int:
    """Keeps sweep() from killing this process, and the session that it leads, until finish()."""
    _claimed.add(pid)
    return pid


def has_ended(pid: int) -> bool:
    # WNOWAIT leaves the process unreaped, so that its id cannot be reused before its group is killed.
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


async def finish(pid: int, child: "subprocess.Popen[bytes] | None" = None) -> None:
    """Kills a command or a worker together with all that it started, and reaps them."""

    def reaped() -> bool:
        try:
            return child.poll() is not None if child else os.waitpid(pid, os.WNOHANG)[0] == pid
        except ChildProcessError:
            return False  # The process has not become our child yet.

    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    try:
        # A process that is stuck in the kernel outlives SIGKILL, so the wait is limited. A later sweep()
        # reaps the process.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await _until(reaped)
                _claimed.discard(pid)
                await _until(lambda: not sweep())
    finally:
        _claimed.discard(pid)


def sweep() -> bool:
    """Kills and reaps the processes that commands left behind, and returns whether there were any."""
    if _starting:
        _starting.update(dict.fromkeys(_starting, True))
        return False
    try:
        # psutil reads every process on the machine to find our children, so first ask whether there are any.
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    found = False
    for child in psutil.Process().children():
        with contextlib.suppress(OSError):
            # A child in the agent's own session was started by a library, which will wait for it.
            if os.getsid(child.pid) not in {os.getsid(0), *_claimed}:
                found = True
                os.kill(child.pid, signal.SIGKILL)
                os.waitpid(child.pid, os.WNOHANG)
    return found
