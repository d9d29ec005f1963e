"""Caches each read of the host, and the results that were worked out from it.

A topic is something that an event can be about, such as "routes" or one file. After an event, the
reads on its topic are made again. A result is dropped only if a read that it used has a new answer.
A snapshot is just the cached reads: in a cache with no source, they give the same results anywhere.
"""

import asyncio
import contextlib
import logging
import math
import time
import traceback
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

from netready.host.facts import PROBE_ERROR, READ_FAILED, Failure, Late, Pace, Pending, Unreadable
from netready.host.view import Key, read_of

log = logging.getLogger(__name__)

T = TypeVar("T")

Topics = set[Hashable]

# A read has the topic UNANNOUNCED if its answer can change with no event from the kernel, so it is polled.
UNANNOUNCED = "unannounced"

_WAITING = object()
_EVERYTHING = "everything"
# An event makes a command or a request run again early, but only after this many seconds. Otherwise a storm
# of events would make it run nonstop.
_SHORTEST_PAUSE = 0.25


class Source(Protocol):
    """A source reads the host for the cache: quick reads with read(), and slow ones with fetch().

    Both methods add to `topics` the events after which the answer may differ.
    """

    def read(self, key: Key, topics: Topics) -> Any: ...
    async def fetch(self, key: Key, topics: Topics) -> Any: ...


@dataclass
class _Reading:
    """The latest answer to one read, and what is needed to repeat the read."""

    value: object = _WAITING
    topics: Topics = field(default_factory=set)
    late: bool = False
    seconds: float = 0.0
    # For a slow read, `began_at` is the start of the latest run, and `ran_at` the start of the run that
    # gave `value`.
    began_at: float = -math.inf
    ran_at: float = -math.inf
    # `awaited` is set while a caller waits for a slow read to run again. The cache then signals a change even
    # if the new answer equals the old.
    awaited: bool = False
    poller: asyncio.Task[None] | None = None
    # Setting `hurry` ends the pause between two runs of a slow read. A quick read has no such event.
    hurry: asyncio.Event | None = None


class ReadCache:
    def __init__(
        self,
        source: Source | None,
        on_change: Callable[[], None] = lambda: None,
        recorded: Callable[[Key], object] = lambda _: None,
    ) -> None:
        """When a snapshot is replayed there is no source, and the function `recorded` answers every read."""
        self._recorded = recorded
        self._source = source
        self._on_change = on_change
        self._given: dict[Key, object] = {}
        self._readings: dict[Key, _Reading] = {}
        self._derived: dict[Hashable, tuple[object, set[Key]]] = {}
        # Each derive() in progress has a set on this stack, which collects the keys that its work reads.
        self._traces: list[set[Key]] = []
        self._dirty: Topics = set()
        # `topics` holds every topic that a cached read depends on. Events on any other topic are ignored.
        self.topics: Topics = set()
        self._pollers: set[asyncio.Task[None]] = set()
        # An event can come while a slow read is running, and must make that read run again. So the topics
        # that each running read has used so far are kept here, under the read's `hurry` event.
        self._fetching: dict[asyncio.Event, Topics] = {}
        self._logged_tracebacks: set[str] = set()

    def put(self, key: Key, value: object) -> None:
        """Supplies a fact that is not read from the host, such as the Node object."""
        if self._given.get(key, _WAITING) != value:
            self._given[key] = value
            self._forget({key})
            self.notice([key])
            self._on_change()

    def given(self, key: Key, default: T) -> T:
        self._trace({key})
        return cast(T, self._given.get(key, default))

    def ask(self, key: Key, pace: Pace | None = None) -> Any:
        """Answers a read. A read with a pace runs in the background, and raises Pending until it is done."""
        self._trace({key})
        if key in self._given:
            value = self._given[key]
        else:
            value = (self._readings.get(key) or self._begin(key, pace)).value
        if value is _WAITING:
            raise Pending
        if isinstance(value, Failure):
            raise Unreadable(value.reason, value.message, value.errno)
        return value

    def answer(self, key: Key, topics: Topics) -> object:
        """Makes an uncached read for a vendor's Python probe.

        The events after which the probe must run again are added to `topics`.
        """
        topics.add(key)
        if len(key) == 1 or self._source is None:
            return self._given.get(key)
        try:
            return self._source.read(key, topics)
        except Exception as error:
            return self._failure(key, error)

    def derive(self, name: Hashable, work: Callable[[], T]) -> T:
        """Returns the result of `work`, which runs again only after something that it read has changed."""
        if name in self._derived:
            value, used = self._derived[name]
            self._trace(used)
            return cast(T, value)
        self._traces.append(used := set())
        try:
            result = work()
        finally:
            self._traces.pop()
            self._trace(used)
        self._derived[name] = (result, used)
        return result

    def derive_all(self, work: Callable[[], T]) -> T:
        """Caches the result of running all probes, and drops the reads that no probe makes any more."""
        known = _EVERYTHING in self._derived
        result = self.derive(_EVERYTHING, work)
        if not known:
            used = self._derived[_EVERYTHING][1]
            for key in self._readings.keys() - used:
                if poller := self._readings.pop(key).poller:
                    poller.cancel()
            self._derived = {name: entry for name, entry in self._derived.items() if entry[1] <= used}
            self._index_topics()
        return result

    def notice(self, topics: Iterable[Hashable]) -> None:
        """Records events on these topics, so that the next refresh() repeats the reads that they touch."""
        for hurry, so_far in self._fetching.items():
            if not so_far.isdisjoint(topics):
                hurry.set()
        if relevant := self.topics.intersection(topics):
            self._dirty |= relevant
            self._on_change()

    def refresh(self, everything: bool = False) -> None:
        """Repeats the reads that events have touched, or with `everything` all the quick reads as well."""
        dirty, self._dirty = self._dirty, set()
        changed = set()
        for key, reading in self._readings.items():
            touched = not dirty.isdisjoint(reading.topics)
            if reading.hurry:
                if touched:
                    reading.hurry.set()
            elif touched or everything:
                before = reading.value
                self._read(key, reading)
                if reading.value != before:
                    changed.add(key)
        self._forget(changed)
        if everything:
            self._index_topics()

    @property
    def waiting(self) -> bool:
        return any(reading.value is _WAITING or reading.late for reading in self._readings.values())

    def slowest_read(self, name: Hashable) -> float:
        """Returns how many seconds the slowest read took, of the reads that the cached result `name` used."""
        return max((reading.seconds for reading in self._behind(name).values()), default=0.0)

    def ran_at(self, name: Hashable) -> float:
        """Returns the start time of the oldest command or request that the cached result `name` used.

        A result that used no command or request gives infinity.
        """
        return min((reading.ran_at for reading in self._rerunnable(name)), default=math.inf)

    def rerun(self, name: Hashable, after: float) -> None:
        """Repeats the commands and requests that the cached result `name` used, if they ran before `after`.

        A change is signalled when they have answered, even if the answers are the same.
        """
        for reading in self._rerunnable(name):
            reading.awaited |= reading.ran_at < after
            if reading.hurry and reading.began_at < after:
                reading.hurry.set()

    def _rerunnable(self, name: Hashable) -> list[_Reading]:
        return [reading for key, reading in self._behind(name).items() if read_of(key).rerun]

    def _behind(self, name: Hashable) -> dict[Key, _Reading]:
        _, used = self._derived.get(name, (None, set()))
        return {key: self._readings[key] for key in used if key in self._readings}

    def failures(self, reason: str) -> list[str]:
        values = (reading.value for reading in self._readings.values())
        return [value.message for value in values if isinstance(value, Failure) and value.reason == reason]

    def recorded(self) -> dict[Key, object]:
        answers = {key: reading.value for key, reading in self._readings.items()}
        return self._given | {key: value for key, value in answers.items() if value is not _WAITING}

    async def close(self) -> None:
        for poller in self._pollers:
            poller.cancel()
        await asyncio.gather(*self._pollers, return_exceptions=True)

    def _trace(self, keys: set[Key]) -> None:
        if self._traces:
            self._traces[-1] |= keys

    def _forget(self, changed: set[Key]) -> None:
        self._derived = {name: e for name, e in self._derived.items() if changed.isdisjoint(e[1])}

    def _index_topics(self) -> None:
        self.topics = set().union(*(reading.topics for reading in self._readings.values()))

    def _begin(self, key: Key, pace: Pace | None) -> _Reading:
        reading = self._readings[key] = _Reading()
        if self._source is None:
            reading.value = self._recorded(key)
        elif pace is None:
            self._read(key, reading)
        else:
            reading.hurry = asyncio.Event()
            reading.poller = asyncio.create_task(self._poll(self._source, key, reading, pace))
            self._pollers.add(reading.poller)
            reading.poller.add_done_callback(self._pollers.discard)
        return reading

    def _read(self, key: Key, reading: _Reading) -> None:
        if self._source is None:
            return
        reading.topics, reading.late = set(), False
        try:
            reading.value = self._source.read(key, reading.topics)
        except Late as error:
            reading.late = True
            if reading.value is _WAITING:
                reading.value = self._failure(key, error)
        except Exception as error:
            reading.value = self._failure(key, error)
        self.topics |= reading.topics

    async def _poll(self, source: Source, key: Key, reading: _Reading, pace: Pace) -> None:
        assert reading.hurry
        pause = pace.first
        while True:
            reading.hurry.clear()
            topics = self._fetching[reading.hurry] = set()
            started = reading.began_at = time.monotonic()
            try:
                value = await source.fetch(key, topics)
            except Exception as error:
                value = self._failure(key, error)
            finally:
                del self._fetching[reading.hurry]
            # If a cancelled read fails in its clean-up, that error replaces the CancelledError. The task must
            # end all the same, so it checks for a pending cancellation.
            if reading.poller and reading.poller.cancelling():
                return
            reading.topics, reading.seconds = topics, time.monotonic() - started
            self.topics |= topics
            reading.ran_at = started
            if reading.awaited:
                reading.awaited = False
                self._on_change()
            pause *= 2
            if value != reading.value:
                reading.value, pause = value, pace.first
                self._forget({key})
                self._on_change()
            good = not isinstance(value, Failure) and getattr(value, "ok", True)
            longest = pace.good if good else pace.bad
            pause = longest if math.isinf(longest) else min(pause, longest)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if math.isinf(pause) else pause):
                    await reading.hurry.wait()
                    await asyncio.sleep(_SHORTEST_PAUSE)

    def _failure(self, key: Key, error: Exception) -> Failure:
        """Turns the error of a read into its answer, so that only the probes that need the read suffer."""
        if isinstance(error, Unreadable):
            return Failure(error.reason, str(error), error.errno)
        subject = " ".join(str(part) for part in key[:2])
        if isinstance(error, OSError):
            return Failure(
                READ_FAILED, f"cannot read {subject}: {error.strerror or repr(error)}", error.errno or 0
            )
        # A ValueError usually means that a probe passed a bad argument. Any other error is a bug of ours.
        is_bug = not isinstance(error, ValueError)
        # The error's text and the read's arguments may hold a secret, so the log gets only the frames.
        frames = "".join(traceback.format_tb(error.__traceback__))
        if frames not in self._logged_tracebacks:
            self._logged_tracebacks.add(frames)
            level = logging.ERROR if is_bug else logging.DEBUG
            log.log(level, "the read %s raised %s:\n%s", key[0], type(error).__name__, frames)
        return Failure(PROBE_ERROR if is_bug else READ_FAILED, f"cannot read {subject}: {error!r}")
