"""The canary's loop: test, report to the node's agent, and take the next targets from its answer."""

import contextlib
import http.client
import logging
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from netready.canary.echo import Echo
from netready.canary.pinger import MISSES_TO_LOSE, Pinger, Streak
from netready.canary.protocol import ROUTE, UID_HEADER, Orders, Report
from netready.host.canary import Dependency, Observed

log = logging.getLogger(__name__)

# Every node tests the same Service and DNS, so they are tried less often than peers.
_DEPENDENCY_ROUNDS = 6
_QUICKER_IN_DOUBT = 5
# A Service with one dead endpoint loses a share of everyone's connections. So a miss takes several tries.
_TRIES = 4


@dataclass(frozen=True)
class Options:
    agent: tuple[str, int]
    pod_uid: str
    port: int
    interval: float
    service: tuple[str, int] | None
    dns_name: str


@dataclass
class _Check:
    """Runs in a thread of its own, since a resolver can take far longer than a round."""

    name: str
    target: str
    attempt: Callable[[], object]
    streak: Streak = field(default_factory=Streak)
    round_trip: float | None = None
    # When the present run of failures was first seen, and when its latest attempt began.
    failing: tuple[float, float] = (0, 0)

    def repeat(self, echo: Echo, interval: float) -> None:
        while True:
            self.once(echo.succeeded_at)
            time.sleep(interval * (1 if self.streak.misses else _DEPENDENCY_ROUNDS))

    def once(self, succeeded_at: dict[str, float]) -> None:
        for _ in range(_TRIES):
            began = time.monotonic()
            with contextlib.suppress(OSError, UnicodeError):
                self.attempt()
                succeeded_at[self.name], self.round_trip = began, (time.monotonic() - began) * 1000
                self.streak.record(True)
                return
        self.failing = (self.failing[0] if self.streak.misses else time.monotonic(), began)
        self.streak.record(False)


class Canary:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._echo = Echo(options.port)
        self._pinger = Pinger(options.port, patience=min(1.0, 2 * options.interval))
        self._checks: list[_Check] = []
        self._outdone: dict[str, float] = {}
        self._complaint = ""
        nameserver = _nameserver()
        if service := options.service or (nameserver and (nameserver, 53)):
            self._checks.append(
                _Check(
                    "service",
                    f"{service[0]} port {service[1]}",
                    lambda: socket.create_connection(service, 2).close(),
                )
            )
        if nameserver and options.dns_name:
            self._checks.append(
                _Check("dns", options.dns_name, lambda: socket.getaddrinfo(options.dns_name, None))
            )

    def run(self) -> None:
        interval = self._options.interval
        threading.Thread(target=self._echo.serve, daemon=True).start()
        for check in self._checks:
            threading.Thread(target=check.repeat, args=(self._echo, interval), daemon=True).start()
        while True:
            self._pinger.round(everyone=any(check.streak.misses for check in self._checks))
            self._tell_agent()
            time.sleep(interval / _QUICKER_IN_DOUBT if self._pinger.in_doubt else interval)

    def _report(self) -> Report:
        lately = time.monotonic() - (MISSES_TO_LOSE + 1) * self._options.interval
        heard = tuple(sorted(path for path, when in self._echo.heard_at.copy().items() if when > lately))
        found = {
            check.name: Dependency(check.target, check.streak.state, self._peers_succeed(check))
            for check in self._checks
        }
        trips = {
            target.address: peer.round_trip
            for target, peer in self._pinger.peers.items()
            if not peer.small.misses
        }
        trips |= {check.target: check.round_trip for check in self._checks if not check.streak.misses}
        observed = Observed(self._pinger.reaches, heard, found.get("service"), found.get("dns"))
        return Report(
            observed, self._options.interval, {name: trip for name, trip in trips.items() if trip is not None}
        )

    def _peers_succeed(self, check: _Check) -> bool:
        """Whether most peers succeeded between two failures here. A shared outage must not blame us."""
        first_failure, last_attempt = check.failing
        if check.streak.state != "lost":
            return False
        answering = {
            target.name: peer for target, peer in self._pinger.peers.items() if not peer.small.misses
        }
        successes = [peer.succeeded_at.get(check.name, 0) for peer in answering.values()]
        recent = max(first_failure, time.monotonic() - 3 * _DEPENDENCY_ROUNDS * self._options.interval - 10)
        witnesses = [when for when in successes if when > recent]
        if len(witnesses) < 2 or len(witnesses) * 2 <= len(answering):
            self._outdone.pop(check.name, None)
            return False
        if self._outdone.get(check.name, 0) < first_failure:
            self._outdone[check.name] = time.monotonic()
        return last_attempt > self._outdone[check.name]

    def _tell_agent(self) -> None:
        try:
            with contextlib.closing(
                http.client.HTTPConnection(*self._options.agent, timeout=5)
            ) as connection:
                connection.request(
                    "POST", ROUTE, msgspec.json.encode(self._report()), {UID_HEADER: self._options.pod_uid}
                )
                response = connection.getresponse()
                if response.status != 200:
                    raise OSError(f"status {response.status}")
                self._pinger.aim(msgspec.json.decode(response.read(65536), type=Orders).targets)
            complaint = ""
        except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
            complaint = f"the node's agent does not take the report: {error}"
        if complaint != self._complaint:
            log.log(
                logging.WARNING if complaint else logging.INFO,
                "%s",
                complaint or "the node's agent takes the report",
            )
        self._complaint = complaint


def _nameserver() -> str | None:
    with contextlib.suppress(OSError), open("/etc/resolv.conf", errors="replace") as file:
        for words in map(str.split, file):
            if words[:1] == ["nameserver"] and len(words) > 1:
                return words[1]
    return None
