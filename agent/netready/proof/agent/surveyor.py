"""Measures one pod's network: it orders the pod to dial, and keeps a meter for each path and check.

    a full round    an exchange and an echo with each peer; every second one also has the Service and DNS
    a half round    only a handshake with each peer, which finds a dead path sooner for few bytes
    a burst         many tries of whatever is in doubt, straight after a round

The canary and the trial pod each have a surveyor, so they are measured alike.
"""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from netready.host.facts import Route
from netready.kube.objects import Pod
from netready.model import Family, family_of
from netready.proof.agent.dependencies import DependencyCheck, Needs, Server, checks_for
from netready.proof.agent.hops import OtherHops
from netready.proof.agent.meters import DEAD_AFTER, TIME_TO_BE_WIRED, PathMeter
from netready.proof.agent.rounds import LONG_TIMEOUT, PodCaller, Round
from netready.proof.pod.orders import Dial, Dialled
from netready.proof.surveys import BAD, Check, Dependency, PodPath, Survey, Target
from netready.util.pacing import Bucket

# A burst makes 32 tries on each doubtful path, or fewer if there are many paths, because a pod accepts only
# so many tries in one order.
_BURST, _BURST_IN_ALL = 32, 256
# A bad path gets this many tries in each round, so that a repair is seen soon. So do the good paths while
# another is in doubt.
_CLOSER_LOOK = 4
_BURST_PAUSE, _BURSTS_IN_A_ROW = 0.2, 10
_ROUNDS_PER_DEPENDENCY = 4
# The hops from pod to node, node to pod and node to node are also tried now and then while all is well, to
# learn which of them a firewall admits.
_ROUNDS_PER_BASELINE = 24
_BAD_PATHS_TO_WIDEN = 2
# The number of targets is limited so that a round stays within the dials that a pod accepts in one order.
_MOST_TARGETS, _MOST_WITH_HOPS = 36, 8


class Surroundings(NamedTuple):
    """What the agent knows of the pod's targets just now."""

    peers: Sequence[Target]
    # The spare peers are tried only while several paths to the usual peers are bad, or all of them.
    spares: Sequence[Target]
    guests: Sequence[Target]
    # The addresses of each peer's node are keyed by the peer's name.
    node_addresses: Mapping[str, Sequence[str]]
    api_servers: Sequence[Server]


class Surveyor:
    def __init__(
        self,
        pod: Pod,
        node_name: str,
        needs: Needs,
        route_to: Callable[[str], Route | None],
        on_tries: Callable[[Target, Dialled], None] | None,
    ) -> None:
        self.pod = pod
        self.caller = PodCaller(pod, node_name)
        self.meters: dict[Target, PathMeter] = {}
        # The checks of the Service, DNS and the external server are made after the pod's first answer, which
        # gives the address of the Service `kubernetes`.
        self.dependencies: dict[Check, DependencyCheck] | None = None
        self._needs, self._on_tries = needs, on_tries
        self._hops = OtherHops(route_to)
        self._baselines: set[Family] = set()
        self._around = Surroundings((), (), (), {}, ())
        self._rounds = 0
        self._started_at = time.monotonic()
        # Bursts of tries are limited to one in two seconds in the long run, so that a path that stays
        # doubtful causes little traffic.
        self._bursts = Bucket(16, 1 / 2)

    @property
    def is_unreachable(self) -> bool:
        return self.caller.from_node.works is False

    @property
    def in_doubt(self) -> bool:
        if self.caller.from_node.misses.count or not self.caller.is_answering:
            return self.caller.from_node.in_doubt
        return any(part.in_doubt for parts in (self.meters, self._checks) for part in parts.values())

    def survey(self) -> Survey:
        checks: dict[Check, Dependency] = {"from-node": Dependency("its pod", self.caller.from_node.works)}
        if self.is_unreachable:
            return Survey(tuple(self.pod.addresses), checks=checks)
        checks |= {name: check.result() for name, check in self._checks.items()}
        paths = (self._path_to(target) for target in self.meters if target not in self._around.guests)
        return Survey(tuple(self.pod.addresses), tuple(paths), checks)

    def guest_paths(self) -> tuple[PodPath, ...]:
        return tuple(
            PodPath(target.peer, target.address, meter.state)
            for target, meter in self.meters.items()
            if target in self._around.guests and meter.state != "trying"
        )

    def heard_since(self, moment: float) -> list[str]:
        """Names the nodes whose pods have reached this pod since `moment` on the monotonic clock."""
        heard = self.caller.answers.heard if self.caller.answers else {}
        return sorted(node for node, age in heard.items() if self.caller.answered_at - age >= moment)

    async def measure(self, around: Callable[[], Surroundings], on_news: Callable[[], None]) -> None:
        """Makes a round, and then bursts while something is in doubt."""
        self._choose_targets(around())
        await self.caller.run(self._round())
        self._rounds += 1
        for _ in range(_BURSTS_IN_A_ROW):
            self._choose_targets(around())
            on_news()
            if not (self.in_doubt and self._bursts.allows()):
                return
            burst = self._burst()
            await self.caller.run(burst)
            if self.in_doubt:
                await asyncio.sleep(burst.began + _BURST_PAUSE - time.monotonic())
        on_news()

    @property
    def _checks(self) -> dict[Check, DependencyCheck]:
        return {name: check for name, check in (self.dependencies or {}).items() if check.applies}

    def _choose_targets(self, around: Surroundings) -> None:
        self._around, families = around, set(map(family_of, self.pod.addresses))
        sampled = [target for target in around.peers if family_of(target.address) in families]
        bad = sum(meter.state in BAD for target, meter in self.meters.items() if target in sampled)
        spares = around.spares if bad >= min(_BAD_PATHS_TO_WIDEN, len(sampled)) else ()
        wanted = [one for one in (*sampled, *around.guests, *spares) if family_of(one.address) in families]
        is_new_pod = time.monotonic() < self._started_at + TIME_TO_BE_WIRED
        self.meters = {
            target: self.meters.get(target)
            or PathMeter(DEAD_AFTER if target in spares and not is_new_pod else TIME_TO_BE_WIRED)
            for target in wanted[:_MOST_TARGETS]
        }
        self._hops.keep_only(self.meters)
        if self.dependencies is None and self.caller.answers:
            self.dependencies = checks_for(self._needs, self.caller.answers.kubernetes, self.pod.addresses)

    def _round(self) -> Round:
        planned, is_full = Round(), self._rounds % 2 == 0
        for target, meter in self.meters.items():
            if meter.state == "ok":
                self._plan_path(planned, target, exchanges=int(is_full), handshakes=int(not is_full))
            else:
                self._plan_path(planned, target, exchanges=1, handshakes=_CLOSER_LOOK)
            if is_full or meter.state == "dead":
                echoes = Dial("echo", target.address, target.port, 3 if meter.udp_misses else 1)
                planned.by_pod.append((echoes, meter.add_echoes))
            if meter.state == "dead":
                planned.timeout = LONG_TIMEOUT
        self._plan_hops(planned, is_due=self._rounds % _ROUNDS_PER_BASELINE == 0)
        for name, check in self._checks.items():
            if self._rounds % _ROUNDS_PER_DEPENDENCY == 0 or not check.meter.works:
                self._plan_check(planned, name, check)
        return planned

    def _burst(self) -> Round:
        planned = Round()
        doubted = [target for target, meter in self.meters.items() if meter.in_doubt]
        for target, meter in self.meters.items():
            if target in doubted:
                tries = min(_BURST, _BURST_IN_ALL // len(doubted))
                self._plan_path(planned, target, _CLOSER_LOOK, tries - _CLOSER_LOOK)
            elif doubted and meter.state == "ok":
                # One path's trouble may lie with this node, so the working paths get a few extra tries too.
                self._plan_path(planned, target, 1, _CLOSER_LOOK - 1)
        self._plan_hops(planned)
        for name, check in self._checks.items():
            if check.in_doubt:
                self._plan_check(planned, name, check)
        return planned

    def _plan_check(self, planned: Round, name: Check, check: DependencyCheck) -> None:
        is_the_api_server = name == "service" and not self._needs.service
        check.plan(planned, self._around.api_servers if is_the_api_server else ())

    def _plan_path(self, planned: Round, target: Target, exchanges: int, handshakes: int) -> None:
        meter, results = self.meters[target], {"exchange": Dialled(), "connect": Dialled()}
        dials = [Dial("exchange", target.address, target.port, exchanges)] * bool(exchanges)
        dials += [Dial("connect", target.address, target.port, handshakes)] * bool(handshakes)

        def take(dial: Dial, result: Dialled) -> None:
            results[dial.kind], was = result, meter.state
            if self._on_tries and target not in self._around.guests:
                self._on_tries(target, result)
            if dial is dials[-1]:
                meter.add(results["exchange"], results["connect"], planned.began)
            if meter.state == "ok" and was != "ok":
                self._hops.note_working_path(target)

        planned.by_pod += [(dial, partial(take, dial)) for dial in dials]

    def _baseline_targets(self, is_due: bool) -> list[Target]:
        working = [one for one, meter in self.meters.items() if meter.round_trip and not meter.misses.count]
        chosen = []
        for family in set(map(family_of, self.pod.addresses)):
            peers = [one for one in working if family_of(one.address) == family and one in self._around.peers]
            if peers and (is_due or family not in self._baselines):
                self._baselines.add(family)
                chosen.append(peers[self._rounds // _ROUNDS_PER_BASELINE % len(peers)])
        return chosen

    def _plan_hops(self, planned: Round, is_due: bool = False) -> None:
        """Adds tries from pod to node, node to pod and node to node, for peers whose pods do not answer.

        If `is_due`, one working peer gets them too, to learn which of them work on a healthy node.
        """
        silent = [
            target
            for target, meter in sorted(self.meters.items(), key=lambda entry: not entry[1].in_doubt)
            if meter.misses.count and target not in self._around.guests
        ]
        for target in dict.fromkeys([*self._baseline_targets(is_due), *silent[:_MOST_WITH_HOPS]]):
            self._hops.plan(
                planned, target, self._around.node_addresses.get(target.peer, ()), self.meters[target]
            )

    def _path_to(self, target: Target) -> PodPath:
        meter, path = self.meters[target], partial(PodPath, target.peer, target.address)
        if meter.state == "ok":
            return path(
                "ok", loses_udp=meter.loses_udp, small_mtu=meter.small_mtu, same_source=meter.same_source
            )
        if meter.state != "dead":
            return path(meter.state, meter.loss)
        echoed = self.caller.answers.echoed if self.caller.answers else {}
        # A UDP echo from the peer's pod shows that its packets still arrive only if it came after our
        # connections to that pod had begun to fail.
        failing_for = self.caller.answered_at - meter.misses.first_at
        return path("dead", hops=self._hops.to(target, echoed.get(target.address, failing_for) < failing_for))
