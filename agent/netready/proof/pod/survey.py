"""Runs the canary's tests one round at a time, and sums up the results for its peers and its agent."""

import time
from collections.abc import Callable
from typing import NamedTuple

from netready.model import family_of
from netready.proof.pod import dependencies, wire
from netready.proof.pod.dependencies import Lookup, PeerResult, Server
from netready.proof.pod.echo import BLANK, Request
from netready.proof.pod.exchange import MISSES_TO_LOSE, exchange
from netready.proof.pod.peer import Peer
from netready.proof.pod.protocol import Orders, Report
from netready.proof.pod.wire import Flag, Packet
from netready.proof.reports import Observed, Target, path_name

# The canary waits less long for an answer when all its targets are known to be near.
_NEAR_TIMEOUT, _FAR_TIMEOUT = 0.5, 1.0
_NEAR_MILLISECONDS = 125


class CanaryOptions(NamedTuple):
    agent: tuple[str, int]
    pod_uid: str
    port: int
    interval: float
    service: tuple[str, int] | None
    dns_name: str
    external: tuple[str, int] | None = None


class Survey:
    def __init__(self, options: CanaryOptions) -> None:
        self.key = wire.key_of(options.pod_uid)
        self._options = options
        self._orders = Orders()
        self._peers: dict[Target, Peer] = {}
        self._heard_at: dict[str, float] = {}
        interval, service = options.interval, options.service or dependencies.kubernetes_service()
        self._service = Server(*service, interval) if service else None
        self._external = Server(*options.external, interval) if options.external else None
        self._servers = [server for server in (self._service, self._external) if server]
        has_dns = options.dns_name and dependencies.has_nameserver()
        self._dns = Lookup(options.dns_name, interval) if has_dns else None

    def background_work(self) -> list[Callable[[], None]]:
        work: list[Callable[[], None]] = [
            server.keep_resolving for server in self._servers if not server.addresses
        ]
        return [*work, self._dns.repeat] if self._dns else work

    def follow(self, orders: Orders) -> bool:
        """Takes over the agent's orders, and returns whether they name a new peer."""
        known, self._orders = self._peers, orders
        self._peers = {
            target: known.get(target) or Peer(target, self._options.port) for target in orders.targets
        }
        if self._service and not self._options.service:
            self._service.endpoints = orders.api_servers
        return not self._peers.keys() <= known.keys()

    @property
    def in_doubt(self) -> bool:
        return any(tested.in_doubt for tested in self._tested())

    def _tested(self) -> list[Peer | Server]:
        return [*self._peers.values(), *self._servers]

    def round(self, first: bool) -> None:
        flags = Flag.LOOK if any(server.in_doubt for server in self._servers) else Flag(0)
        attempts = [attempt for peer in self._peers.values() for attempt in peer.attempts(flags)]
        attempts += [attempt for server in self._servers for attempt in server.attempts()]
        began = time.monotonic()
        exchange(attempts, self._timeout(first))
        for peer in self._peers.values():
            peer.learn()
        for server in self._servers:
            server.learn(began)
        self._compare(began)

    def _timeout(self, first: bool) -> float:
        # A target that has never answered may only be far away, so the first of a series of rounds gives it
        # the longer timeout.
        far = any(
            first if tested.round_trip is None else tested.round_trip > _NEAR_MILLISECONDS
            for tested in self._tested()
        )
        return min(_FAR_TIMEOUT if far else _NEAR_TIMEOUT, 2 * self._options.interval)

    def _compare(self, asked_at: float) -> None:
        answering = [peer for peer in self._peers.values() if peer.small.working]
        replies = {peer.target.name: peer.reply for peer in answering if peer.reply}.values()

        def peer_result(age: int, counts: bool = True) -> PeerResult:
            return PeerResult(None if age == wire.NEVER else asked_at - age / 1000, counts)

        if service := self._service:
            # If the Service's endpoint is on a peer's own node, that peer's success does not show that other
            # nodes can reach the endpoint.
            results = [
                peer_result(
                    reply.service_age, service.endpoint_answers or Flag.LOCAL_SERVICE not in reply.flags
                )
                for reply in replies
                if reply.service_tag == service.tag
            ]
            service.compare(results, 1, asked_at)
        if external := self._external:
            results = [
                peer_result(reply.external_age) for reply in replies if reply.external_tag == external.tag
            ]
            external.compare(results, 1, asked_at)
        if self._dns:
            # DNS needs two peers that succeed, because a single peer might be the node that hosts the DNS
            # server.
            self._dns.compare([peer_result(reply.dns_age) for reply in replies], 2, asked_at)

    def hear(self, request: Request) -> Packet:
        """Records a peer's request and returns the reply. This method runs in the echo server's thread."""
        family, peers = family_of(request.source), list(self._peers.values())
        if request.signed and Flag.ANSWERED in request.flags:
            self._heard_at[path_name(family, Flag.LARGE in request.flags)] = time.monotonic()
        seen = {peer.masqueraded for peer in peers if family_of(peer.target.address) == family} - {None}
        return self._news(Flag.MASQUERADED if seen == {True} else Flag(0))

    def _news(self, flags: Flag) -> Packet:
        reply = BLANK._replace(flags=flags, dns_age=self._dns.age if self._dns else wire.NEVER)
        if service := self._service:
            reply = reply._replace(service_tag=service.tag, service_age=service.age)
            if self._orders.hosts_api_server and not self._options.service:
                reply = reply._replace(flags=flags | Flag.LOCAL_SERVICE)
        if external := self._external:
            reply = reply._replace(external_tag=external.tag, external_age=external.age)
        return reply

    def report(self) -> Report:
        peers, checks = self._peers.values(), (self._service, self._dns, self._external)
        lately = time.monotonic() - (MISSES_TO_LOSE + 1) * self._options.interval
        service, dns, external = (check.found if check else None for check in checks)
        observed = Observed(
            peers=tuple(peer.reach for peer in peers),
            heard=tuple(sorted(path for path, when in self._heard_at.copy().items() if when > lately)),
            service=service,
            dns=dns,
            external=external,
            knocks=tuple(
                sorted({family_of(peer.target.address) for peer in peers if peer.tcp.state == "ok"})
            ),
            leaves_node=self._leaves_node(),
        )
        trips = {peer.target.address: peer.round_trip for peer in peers if peer.small.working}
        trips |= {check.target: check.round_trip for check in checks if check and check.streak.working}
        known = {name: trip for name, trip in trips.items() if trip is not None}
        return Report(observed, self._options.interval, known, self.key, self._options.port)

    def _leaves_node(self) -> tuple[int, ...]:
        service = self._service
        remote = service if service and service.endpoints and not self._orders.hosts_api_server else None
        reached = [server for server in (remote, self._external) if server and server.streak.state == "ok"]
        return tuple(sorted({family_of(address) for server in reached for address in server.addresses or ()}))
