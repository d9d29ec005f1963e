"""Tests what the pods of every node depend on: a Service, an external server and DNS.

Any of these can be down for the whole cluster. A failure therefore counts against this node only if the peers
succeed between two failures on this node.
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
from netready.proof.pod.exchange import MISSES_TO_LOSE, Attempt, Handshake, Streak
from netready.proof.reports import Dependency

# A Service with one dead endpoint loses a share of everyone's connections, so several tries must fail before
# they count as one miss.
_TRIES = 4
# Lookups are rarer than handshakes, because a lookup makes work for the DNS server.
_ROUNDS_PER_LOOKUP = 6
# A peer's success counts for this many rounds. A node also goes unblamed for this long after an outage that
# its peers shared, because each kube-proxy can take up to a minute to find a restarted API server.
_MEMORY_ROUNDS = 18


class PeerResult(NamedTuple):
    """What one peer says of a dependency."""

    # The peer last succeeded at this time on our clock. It is None while the peer fails too.
    succeeded_at: float | None
    # This is false if the peer's success proves nothing about this node, as when the Service's endpoint is on
    # the peer's own node.
    counts: bool = True


class Check:
    # The peers must succeed this many times, each between two failures here, before this node is blamed.
    _peer_wins_needed = 1

    def __init__(self, target: str, interval: float) -> None:
        self.target = target
        self.streak = Streak()
        self.round_trip: float | None = None
        self.endpoint_answers = False
        self._interval = interval
        self._succeeded_at: float | None = None
        self._tried_at = 0.0
        # The first value counts how often the peers succeeded while this node failed. Their next success
        # counts only if it comes after the time in the second value.
        self._peer_wins, self._compare_after = 0, 0.0
        self._shared_at = -math.inf

    @property
    def found(self) -> Dependency:
        state = self.streak.state
        blamed = (
            state == "lost"
            and self._peer_wins >= self._peer_wins_needed
            and self._tried_at > self._compare_after
        )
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
                # A target that comes and goes is probably overloaded for everyone. By chance alone it would
                # soon cause a long run of misses here.
                self._shared_at = began
        if round_trip is not None or not self.streak.misses:
            self._peer_wins, self._compare_after = 0, time.monotonic()
        self.streak.record(round_trip is not None)

    def compare(self, results: Sequence[PeerResult], fewest: int, asked_at: float) -> None:
        """Compares this node's failure with the peers' answers in the round that began at `asked_at`."""
        if not self.streak.misses:
            return
        long_ago = asked_at - _MEMORY_ROUNDS * self._interval
        if results and sum(result.succeeded_at is None for result in results) * 2 >= len(results):
            self._shared_at = asked_at
        successes = [
            result.succeeded_at for result in results if result.counts and result.succeeded_at is not None
        ]
        needed = max(fewest, len(results) // 2 + 1)
        if self._shared_at > long_ago or sum(when > long_ago - 10 for when in successes) < needed:
            self._peer_wins, self._compare_after = 0, max(self._compare_after, asked_at)
        elif (
            self._peer_wins < self._peer_wins_needed
            and sum(when > self._compare_after for when in successes) >= needed
        ):
            self._peer_wins, self._compare_after = self._peer_wins + 1, asked_at


class Server(Check):
    """A TCP server, tried in every round."""

    # The peers must succeed twice while this node fails, so that a server that comes and goes is not taken
    # for a fault on this node.
    _peer_wins_needed = 2

    def __init__(self, host: str, port: int, interval: float) -> None:
        super().__init__(f"{host} port {port}", interval)
        self.tag = wire.tag_of(self.target)
        self.host, self._port = host, port
        # The addresses are None until the host's name has been looked up.
        self.addresses: list[str] | None = [host] if is_address(host) else None
        self.endpoints: Sequence[tuple[str, int]] = ()
        self._tries: list[Attempt] = []
        self._direct: list[Attempt] = []

    @property
    def in_doubt(self) -> bool:
        """Whether the server has begun to fail and it is still unclear whose fault that is.

        The canary then asks its peers to test the server too.
        """
        peers_are_winning = self._peer_wins > 0 and not self.found.peers_succeed
        return 0 < self.streak.misses <= MISSES_TO_LOSE or peers_are_winning

    def attempts(self) -> list[Attempt]:
        addresses = itertools.islice(
            itertools.cycle(self.addresses or ()), _TRIES if self.streak.misses else 1
        )
        self._tries = [Handshake(address, self._port) for address in addresses]
        self._direct = [Handshake(*endpoint) for endpoint in self.endpoints if self.streak.misses]
        return self._tries + self._direct

    def learn(self, began: float) -> None:
        if self._tries or self.addresses == []:
            self.endpoint_answers = any(attempt.answered for attempt in self._direct)
            self.record(
                began, next((attempt.round_trip for attempt in self._tries if attempt.answered), None)
            )

    def keep_resolving(self) -> NoReturn:
        """Looks up the server's name again and again, in its own thread.

        A failed lookup keeps the last addresses, because the server may still work.
        """
        while True:
            try:
                found = socket.getaddrinfo(self.host, None, type=socket.SOCK_STREAM)
                self.addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
            except (OSError, UnicodeError):
                self.addresses = self.addresses or []
            time.sleep(self._interval * (1 if self.streak.misses else _ROUNDS_PER_LOOKUP))


class Lookup(Check):
    def repeat(self) -> NoReturn:
        """Repeats the DNS test for ever.

        It runs in its own thread, because a lookup can take far longer than a round of the other tests.
        """
        while True:
            began = time.monotonic()
            self.record(began, self._resolve())
            time.sleep(self._interval * (1 if self.streak.misses else _ROUNDS_PER_LOOKUP))

    def _resolve(self) -> float | None:
        for _ in range(_TRIES):
            began = time.monotonic()
            with contextlib.suppress(OSError, UnicodeError):
                socket.getaddrinfo(self.target, None)
                return (time.monotonic() - began) * 1000
        return None


def kubernetes_service() -> tuple[str, int] | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "")
    return (host, int(port)) if host and port.isdecimal() and int(port) <= 65535 else None


def has_nameserver() -> bool:
    with contextlib.suppress(OSError), open("/etc/resolv.conf", errors="replace") as file:
        return any(results[:1] == ["nameserver"] and len(results) > 1 for results in map(str.split, file))
    return False
