"""Makes calls that a dead file system can hang, so that the hang costs only the reads that need it.

A call runs in a thread while the event loop waits, which is nearly as quick as making the call in the loop.
A call that takes over 0.2 s is late: the loop goes on, and later calls get a new thread. After HUNG_AFTER
seconds the call is hung. Nothing can free a stuck thread, so new calls keep clear of the paths and devices
where others are stuck.
"""

import asyncio
import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from tenacity import AsyncRetrying, retry_if_exception_type, wait_fixed

from netready.host.cache import Topics
from netready.host.facts import READ_HUNG, Late, Unreadable
from netready.util.paths import within

T = TypeVar("T")
# A DeviceOf function returns the device number of the file system that holds a path, or "" if it is unknown.
DeviceOf = Callable[[str], str]

HUNG_AFTER = 2.0
# The event loop waits for a file read in 20 slices of 10 ms. A pause of the whole process, as under a CPU
# limit, then uses up only one slice, and does not make a healthy read look late.
_SLICE, _SLICES = 0.01, 20
# A thread that is stuck on a dead file system cannot be freed. To bound their number, reads are refused on a
# device that has 4 stuck threads, and everywhere once 32 are stuck.
_MOST_ON_A_DEVICE, _MOST_IN_ALL = 4, 32

_thread = threading.local()


def touch(root: str, path: str) -> None:
    """Records the path that this thread is about to use, so that a hang can be traced to that path.

    It raises if another thread is stuck on the path or on a parent, or too many are stuck on its device.
    """
    if call := getattr(_thread, "call", None):
        call.move_to(root, path)


class _Blocked(Exception):
    """A file read was refused, because earlier reads, listed in `by`, are stuck and it might join them."""

    def __init__(self, by: "list[_Call]") -> None:
        self.by = by


class _Call:
    """A _Call is one file read that runs in a thread.

    A late call also serves as a topic of the read cache, so that reads are repeated when it hangs or ends.
    """

    def __init__(self, work: Callable[[Topics], Any], late: "list[_Call]", device: DeviceOf) -> None:
        self.topics: Topics = set()
        self.started = time.monotonic()
        self.future: Future[Any] = Future()
        self.is_repeat = False
        # `place` is the path that the call is working on as this process sees it, and `host_path` is the
        # host's name for that path.
        self.place, self.host_path = "", "a file"
        self._work = work
        self._late = late
        self._device = device

    @property
    def ended(self) -> bool:
        return self.future.done()

    @property
    def was_blocked(self) -> bool:
        return self.ended and isinstance(self.future.exception(), _Blocked)

    @property
    def hung(self) -> bool:
        return not self.ended and time.monotonic() >= self.started + HUNG_AFTER

    def run(self) -> None:
        _thread.call = self
        try:
            self.future.set_result(self._work(self.topics))
        except Exception as error:
            self.future.set_exception(error)
        _thread.call, self._late = None, []

    def wait(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            self.future.exception(seconds)
        return self.ended

    def move_to(self, root: str, path: str) -> None:
        place = root + path
        if stuck := [call for call in self._late if call.place and not call.ended]:
            if above := [call for call in stuck if within(place, call.place)]:
                raise _Blocked(above)
            device = self._device(place)
            beside = [call for call in stuck if device and self._device(call.place) == device]
            if len(beside) >= _MOST_ON_A_DEVICE:
                raise _Blocked(beside)
        self.place, self.host_path = place, path


Queue = SimpleQueue[_Call | None]


def _serve(queue: Queue) -> None:
    while call := queue.get():
        call.run()
        # The finished call refers to the guard. If the idle thread kept the call, the guard would never be
        # freed and the thread would never end.
        del call


class HangGuard:
    def __init__(
        self,
        notice: Callable[[Iterable[Hashable]], None] | None = None,
        devices: Callable[[], DeviceOf] | None = None,
    ) -> None:
        """`notice` is called when a late read ends or hangs. Without it, callers block for up to HUNG_AFTER.

        `devices` maps paths to their devices, so that the stuck threads on each device can be limited.
        """
        self._devices = devices
        self._notice = notice
        self._queue: Queue | None = None
        self._late: list[_Call] = []
        self._late_reads: dict[Hashable, _Call] = {}
        self._device: DeviceOf = lambda _: ""

    def read(self, key: Hashable, work: Callable[[Topics], T], topics: Topics) -> T:
        """Runs `work`. Raises Late while the call is late, and Unreadable once it is hung."""
        call = self._late_reads.pop(key, None)
        # The file may have changed unnoticed while a read was late, so the late answer is dropped and the
        # read is repeated. If the repeat is late too, its answer is accepted, or a slow disk would never give
        # one.
        if call is None or (call.ended and (call.was_blocked or not call.is_repeat)):
            is_repeat, call = call is not None, self._start(work)
            call.is_repeat = is_repeat
        if not call.ended:
            self._late_reads[key] = call
            raise _no_answer([call], topics)
        return cast(T, _answer(call, topics))

    async def once(
        self, work: Callable[[Topics], T], topics: Topics, discard: Callable[[T], object] = lambda _: None
    ) -> T:
        """Runs blocking file work in a thread for a coroutine, and raises Unreadable if the work hangs.

        If the work ends after the caller has given up, its result goes to `discard` to be cleaned up.
        """
        # Work that is refused because an earlier read is slow on the same path is tried again, until that
        # read ends or counts as hung.
        retrying = AsyncRetrying(retry=retry_if_exception_type(Late), wait=wait_fixed(_SLICE * _SLICES))
        return cast(T, await retrying(self._attempt, work, topics, discard))

    async def _attempt(
        self, work: Callable[[Topics], T], topics: Topics, discard: Callable[[T], object]
    ) -> T:
        call = self._start(work)
        try:
            while not (call.ended or call.hung):  # noqa: ASYNC110
                await asyncio.sleep(_SLICE)
            if not call.ended:
                raise _no_answer([call], topics)
        except BaseException:
            call.future.add_done_callback(lambda done: done.exception() or discard(done.result()))
            raise
        return cast(T, _answer(call, topics))

    def _start(self, work: Callable[[Topics], Any]) -> _Call:
        stuck = [call for call in self._late if not call.ended]
        call = _Call(work, stuck, self._device)
        if len(stuck) >= _MOST_IN_ALL:
            call.future.set_exception(_Blocked(stuck))
            return call
        if self._queue is None:
            queue = Queue()
            # A stuck thread must not hold up the exit of the process, so this is a daemon thread.
            threading.Thread(target=_serve, args=(queue,), name="reads", daemon=True).start()
            self._queue, self._retire = queue, weakref.finalize(self, queue.put, None)
        self._queue.put(call)
        slices = _SLICES if self._notice else int(HUNG_AFTER / _SLICE)
        if not any(call.wait(_SLICE) for _ in range(slices)):
            self._leave_behind(call)
        return call

    def _leave_behind(self, call: _Call) -> None:
        self._retire()
        self._queue = None
        self._late.append(call)
        if self._devices:
            with contextlib.suppress(OSError):
                self._device = self._devices()
        if self._notice:
            loop = asyncio.get_running_loop()
            loop.call_later(HUNG_AFTER, self._notice, [call])
            call.future.add_done_callback(lambda _: _from_thread(loop, self._came_back, call))

    def _came_back(self, call: _Call) -> None:
        assert self._notice
        self._late.remove(call)
        self._notice([call])
        asyncio.get_running_loop().call_later(HUNG_AFTER, self._forget, call)

    def _forget(self, call: _Call) -> None:
        """Drops a late answer that no read has collected, since it would be stale by the time one did."""
        self._late_reads = {key: other for key, other in self._late_reads.items() if other is not call}


def _from_thread(loop: asyncio.AbstractEventLoop, function: Callable[[_Call], None], call: _Call) -> None:
    with contextlib.suppress(RuntimeError):  # The loop may have closed.
        loop.call_soon_threadsafe(function, call)


def _answer(call: _Call, topics: Topics) -> Any:
    topics |= call.topics
    error = call.future.exception()
    if isinstance(error, _Blocked):
        raise _no_answer(error.by, topics)
    return call.future.result()


def _no_answer(calls: list[_Call], topics: Topics) -> Unreadable:
    """Returns the error for a read that waits for stuck calls. It is only Late until the oldest is hung."""
    topics.update(calls)
    kind = Unreadable if calls[0].hung else Late
    return kind(READ_HUNG, f"{calls[0].host_path} does not answer; its file system may be hung")
