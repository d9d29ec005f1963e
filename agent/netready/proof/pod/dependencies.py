"""What every node's pods depend on: a Service, an external server and DNS.

Any of them can be down for everyone. So a failure counts against this node only when its peers succeed
between its own failures.
"""

import contextlib
import itertools
import math
import os
import socket
import time
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from netready.model import is_address
from netready.proof.pod import wire
from netready.proof.pod.exchange import Attempt, Handshake
from netready.proof.pod.streak import MISSES_TO_LOSE, Streak
from netready.proof.reports import Dependency

# A Service with one dead endpoint loses a share of everyone's connections. So a miss takes several tries.
_TRIES = 4
# A lookup costs a DNS server work, and a handshake costs only a kernel's.
_ROUNDS_A_LOOKUP = 6
# A peer's success counts for this many rounds. Nor is a node blamed for so long after an outage that it
# shared: each kube-proxy finds a restarted API server in its own time, which can be a minute.
_MEMORY_ROUNDS = 18


class Word(NamedTuple):
    """What one peer says of a dependency."""

    # On our clock. None while it fails there too.
    succeeded_at: float | None
    # False where its success would prove nothing.
    counts: bool = True


class Check:
    # How many times over the peers must succeed between two failures here.
    _times_outdone = 1

    def __init__(self, target: str, interval: float) -> None:
        self.target = target
        self.streak = Streak()
        self.round_trip: float | None = None
        self.endpoint_answers = False
        self._interval = interval
        self._succeeded_at: float | None = None
        self._tried_at = 0.0
        # How often the peers have outdone us, and the time after which their next success must come.
        self._outdone, self._mark = 0, 0.0
        self._shared_at = -math.inf

    @property
    def found(self) -> Dependency:
        state = self.streak.state
        blamed = state == "lost" and self._outdone >= self._times_outdone and self._tried_at > self._mark
        return Dependency(self.target, state, blamed, state == "lost" and self.endpoint_answers)

    @property
    def age(self) -> int:
        if self._succeeded_at is None or self.streak.misses > 1:
            return wire.NEVER
        return min(wire.NEVER, int((time.monotonic() - self._succeeded_at) * 1000))

    def record(self, began: float, round_trip: float | None) -> None:
        self._tried_at = began
        if round_trip is not None:
            self._succeeded_at, self.round_trip = began, round_trip
            if 1 < self.streak.misses < MISSES_TO_LOSE:
                # It comes and goes, like an overloaded server. Chance would soon make a long run of misses.
                self._shared_at = began
        if round_trip is not None or not self.streak.misses:
            self._outdone, self._mark = 0, time.monotonic()
        self.streak.record(round_trip is not None)

    def compare(self, words: Sequence[Word], fewest: int, asked_at: float) -> None:
        """With the peers that answered in the round that began at `asked_at`."""
        if not self.streak.misses:
            return
        long_ago = asked_at - _MEMORY_ROUNDS * self._interval
        if words and sum(word.succeeded_at is None for word in words) * 2 >= len(words):
            self._shared_at = asked_at
        successes = [word.succeeded_at for word in words if word.counts and word.succeeded_at is not None]
        needed = max(fewest, len(words) // 2 + 1)
        if self._shared_at > long_ago or sum(when > long_ago - 10 for when in successes) < needed:
            self._outdone, self._mark = 0, max(self._mark, asked_at)
        elif self._outdone < self._times_outdone and sum(when > self._mark for when in successes) >= needed:
            self._outdone, self._mark = self._outdone + 1, asked_at


class Server(Check):
    """A TCP server, tried in every round."""

    # Twice, so that a server that comes and goes does not pass for a fault here.
    _times_outdone = 2

    def __init__(self, host: str, port: int, interval: float) -> None:
        super().__init__(f"{host} port {port}", interval)
        self.tag = wire.tag_of(self.target)
        self.host, self._port = host, port
        # None until a name has been looked up.
        self.addresses: list[str] | None = [host] if is_address(host) else None
        self.endpoints: Sequence[tuple[str, int]] = ()
        self._tries: list[Attempt] = []
        self._direct: list[Attempt] = []

    @property
    def in_doubt(self) -> bool:
        """While it is, the peers are asked to try too."""
        being_outdone = self._outdone > 0 and not self.found.peers_succeed
        return 0 < self.streak.misses <= MISSES_TO_LOSE or being_outdone

    def attempts(self) -> list[Attempt]:
        addresses = itertools.islice(
            itertools.cycle(self.addresses or ()), _TRIES if self.streak.misses else 1
        )
        self._tries = [Handshake(address, self._port) for address in addresses]
        self._direct = [Handshake(*endpoint) for endpoint in self.endpoints if self.streak.misses]
        return self._tries + self._direct

    def learn(self, began: float) -> None:
        if self._tries or self.addresses == []:
            self.endpoint_answers = any(one.answered for one in self._direct)
            self.record(began, next((one.round_trip for one in self._tries if one.answered), None))

    def keep_resolving(self) -> NoReturn:
        """In a thread of its own. It keeps the last addresses: a failure of DNS is not the server's."""
        while True:
            try:
                found = socket.getaddrinfo(self.host, None, type=socket.SOCK_STREAM)
                self.addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
            except (OSError, UnicodeError):
                self.addresses = self.addresses or []
            time.sleep(self._interval * (1 if self.streak.misses else _ROUNDS_A_LOOKUP))


class Lookup(Check):
    def repeat(self) -> NoReturn:
        """In a thread of its own, since a resolver can take far longer than a round."""
        while True:
            began = time.monotonic()
            self.record(began, self._resolve())
            time.sleep(self._interval * (1 if self.streak.misses else _ROUNDS_A_LOOKUP))

    def _resolve(self) -> float | None:
        for _ in range(_TRIES):
            began = time.monotonic()
            with contextlib.suppress(OSError, UnicodeError):
                socket.getaddrinfo(self.target, None)
                return (time.monotonic() - began) * 1000
        return None


# MERGED: What the kubelet tells every pod about its cluster.


def kubernetes_service() -> tuple[str, int] | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "")
    return (host, int(port)) if host and port.isdecimal() and int(port) <= 65535 else None


def has_nameserver() -> bool:
    with contextlib.suppress(OSError), open("/etc/resolv.conf", errors="replace") as file:
        return any(words[:1] == ["nameserver"] and len(words) > 1 for words in map(str.split, file))
    return False
