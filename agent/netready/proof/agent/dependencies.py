"""Checks what a pod needs besides its peers: a Service, DNS, and the operator's external server."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from netready.model import family_of, is_address
from netready.proof.agent.meters import DEAD_AFTER, TIME_TO_BE_WIRED, CheckMeter
from netready.proof.agent.rounds import LONG_TIMEOUT, Round
from netready.proof.pod.orders import Dial, Dialled
from netready.proof.surveys import Check, Dependency

Server = tuple[str, int]
# A Service with one dead endpoint loses a share of everyone's connections, so after a miss it gets several
# tries at once.
_TRIES_IN_DOUBT = 4


@dataclass(frozen=True)
class Needs:
    # If the operator names no Service, the Service `kubernetes` is tested.
    service: Server | None = None
    external: Server | None = None
    dns_name: str = ""


class DependencyCheck:
    """Checks that a pod can connect to one server or, if no port is given, that it can resolve one name."""

    def __init__(self, host: str, port: int, own_addresses: Collection[str]) -> None:
        self.meter = CheckMeter(DEAD_AFTER, TIME_TO_BE_WIRED)
        self.round_trip: float | None = None
        # A lookup does not apply to a pod that has no nameserver.
        self.applies = True
        self._host, self._port = host, port
        self._families = set(map(family_of, own_addresses))
        # A server's last known address stays in use, so that a fault of DNS is not taken for the server's.
        self._address = host if port and is_address(host) else ""
        self._endpoint_answers = {"pod": False, "node": False}

    @property
    def in_doubt(self) -> bool:
        return self.applies and (self.meter.in_doubt or self.meter.works is None)

    def result(self) -> Dependency:
        host = f"[{self._host}]" if ":" in self._host else self._host
        by_pod, by_node = (self.meter.works is False and found for found in self._endpoint_answers.values())
        target = f"{host}:{self._port}" if self._port else host
        return Dependency(target, self.meter.works, by_pod, by_node and not by_pod)

    def plan(self, planned: Round, endpoints: Sequence[Server] = ()) -> None:
        """Adds the check's tries to a round.

        While a Service fails, the pod and the node also try one of its `endpoints` directly, which tells
        broken proxy rules from missing masquerading.
        """
        tries = _TRIES_IN_DOUBT if self.meter.in_doubt else 1
        if self._address:
            planned.by_pod.append(
                (Dial("connect", self._address, self._port, tries), partial(self._take, planned))
            )
        if self._address != self._host and (self.meter.misses.count or not self._address):
            planned.by_pod.append((Dial("lookup", self._host, 0, tries), partial(self._take_lookup, planned)))
            # A DNS lookup that fails may only be slow, so it gets the long timeout. A round that also tests
            # peers keeps the short one until DNS is known to fail, so that a dead path is not found later.
            is_alone = not any(dial.kind == "exchange" for dial, _ in planned.by_pod)
            if self.meter.works is False or (self.meter.in_doubt and is_alone):
                planned.timeout = LONG_TIMEOUT
        if self.meter.misses.count and endpoints:
            for who, errands in (("pod", planned.by_pod), ("node", planned.by_node)):
                errands.append((Dial("connect", *endpoints[0], 2), partial(self._take_endpoint, who)))

    def _take(self, planned: Round, result: Dialled) -> None:
        self.meter.add(result, planned.began)
        self.round_trip = result.round_trip

    def _take_lookup(self, planned: Round, result: Dialled) -> None:
        self.applies = bool(result.tries)
        usable = [address for address in result.addresses if family_of(address) in self._families]
        if self._port and usable:
            # A server that keeps failing is tried at each of its addresses in turn, in case only one of them
            # is dead.
            self._address = usable[self.meter.misses.count // _TRIES_IN_DOUBT % len(usable)]
        elif not self._address:
            self._take(planned, result)

    def _take_endpoint(self, who: str, result: Dialled) -> None:
        self._endpoint_answers[who] = bool(result.connected)


def checks_for(
    needs: Needs, kubernetes: Server | None, addresses: Collection[str]
) -> dict[Check, DependencyCheck]:
    servers: dict[Check, Server | None] = {
        "service": needs.service or kubernetes,
        "dns": (needs.dns_name, 0) if needs.dns_name else None,
        "external": needs.external,
    }
    return {check: DependencyCheck(*server, addresses) for check, server in servers.items() if server}
