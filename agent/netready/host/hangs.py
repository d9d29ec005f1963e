"""Makes calls that a dead file system can hang, so that the hang costs only the reads that need it.

A call runs in a thread while the loop waits for it, which is nearly as quick as making it in the loop.
If it takes more than a moment it is late: the loop goes on, and later calls get a new thread.
Nothing can free a stuck thread, so calls keep clear of the places where others are stuck.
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

from netready.host.cache import Topics
from netready.host.facts import READ_HUNG, Late, Unreadable
from netready.host.linux import mountinfo

T = TypeVar("T")

HUNG_AFTER = 2.0
# The loop waits in slices, so that a pause of the whole process, as under a CPU limit, costs only one.
_SLICE, _SLICES = 0.01, 20
_MOST_ON_A_DEVICE, _MOST_IN_ALL = 4, 32

_thread = threading.local()


def touch(root: str, path: str) -> None:
    """Call it before each system call on a path. It raises where that call would only get stuck too."""
    if call := getattr(_thread, "call", None):
        call.move_to(root, path)


class _Blocked(Exception):
    def __init__(self, by: "list[_Call]") -> None:
        self.by = by


class _Call:
    """Also a topic, which is noticed when a late call turns hung and when it ends."""

    def __init__(self, work: Callable[[Topics], Any], late: "list[_Call]", devices: dict[str, str]) -> None:
        self.topics: Topics = set()
        self.started = time.monotonic()
        self.future: Future[Any] = Future()
        self.is_repeat = False
        # Where it is now, as this process and as the host name it.
        self.place, self.host_path = "", "a file"
        self._work = work
        self._late = late
        self._devices = devices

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
            if above := [call for call in stuck if mountinfo.within(place, call.place)]:
                raise _Blocked(above)
            device = self._device(place)
            beside = [call for call in stuck if device and self._device(call.place) == device]
            if len(beside) >= _MOST_ON_A_DEVICE:
                raise _Blocked(beside)
        self.place, self.host_path = place, path

    def _device(self, place: str) -> str:
        targets = (target for target in self._devices if mountinfo.within(place, target))
        return self._devices.get(max(targets, key=len, default=""), "")


Queue = SimpleQueue[_Call | None]


def _serve(queue: Queue) -> None:
    while call := queue.get():
        call.run()
        # It refers to the guard, which an idle thread must not keep alive.
        del call


class HangGuard:
    def __init__(self, notice: Callable[[Iterable[Hashable]], None] | None = None) -> None:
        """Without `notice` no answer can be handed in later, so a call is waited for until it is hung."""
        self._notice = notice
        self._queue: Queue | None = None
        self._late: list[_Call] = []
        self._late_reads: dict[Hashable, _Call] = {}
        self._devices: dict[str, str] = {}

    def read(self, key: Hashable, work: Callable[[Topics], T], topics: Topics) -> T:
        """Raises Late, and then Unreadable, until the answer is there. `topics` says when to ask again."""
        call = self._late_reads.pop(key, None)
        # Changes went unwatched while it was late, so read once more. If that is late too, it stands.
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
        """For a step of a slow read. A value that comes after the wait was given up goes to `discard`."""
        while True:
            call = self._start(work)
            try:
                while not (call.ended or call.hung):  # noqa: ASYNC110
                    await asyncio.sleep(_SLICE)
                if not call.ended:
                    raise _no_answer([call], topics)
            except BaseException:
                call.future.add_done_callback(lambda done: done.exception() or discard(done.result()))
                raise
            with contextlib.suppress(Late):
                return cast(T, _answer(call, topics))
            await asyncio.sleep(_SLICE * _SLICES)

    def _start(self, work: Callable[[Topics], Any]) -> _Call:
        stuck = [call for call in self._late if not call.ended]
        call = _Call(work, stuck, self._devices)
        if len(stuck) >= _MOST_IN_ALL:
            call.future.set_exception(_Blocked(stuck))
            return call
        if self._queue is None:
            queue = Queue()
            # A daemon, so that a stuck one does not hold up the exit.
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
        with contextlib.suppress(OSError):
            self._devices = {target: mount.device for target, mount in mountinfo.by_target().items()}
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
        """An answer that nobody has come for would be out of date by the time somebody did."""
        self._late_reads = {key: other for key, other in self._late_reads.items() if other is not call}


def _from_thread(loop: asyncio.AbstractEventLoop, function: Callable[[_Call], None], call: _Call) -> None:
    with contextlib.suppress(RuntimeError):  # the loop has closed
        loop.call_soon_threadsafe(function, call)


def _answer(call: _Call, topics: Topics) -> Any:
    topics |= call.topics
    error = call.future.exception()
    if isinstance(error, _Blocked):
        raise _no_answer(error.by, topics)
    return call.future.result()


def _no_answer(calls: list[_Call], topics: Topics) -> Unreadable:
    """`calls` are those that the read waits for, the oldest first."""
    topics.update(calls)
    kind = Unreadable if calls[0].hung else Late
    return kind(READ_HUNG, f"{calls[0].host_path} does not answer; its file system may be hung")
