"""Keeps measuring with the node's canary, and passes the results to the probes and to the controller."""

import asyncio
import math
import random
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from netready import names
from netready.host.cache import ReadCache
from netready.host.facts import Route
from netready.host.view import AgentHost
from netready.kube.client import Api
from netready.kube.objects import Pod
from netready.kube.peers import Peers
from netready.model import Json, condition_of, family_of
from netready.policy.node import annotation_of, blame_on
from netready.proof.agent.dependencies import Needs
from netready.proof.agent.pods import OwnPods
from netready.proof.agent.surveyor import Surroundings, Surveyor
from netready.proof.pod.orders import Dialled
from netready.proof.surveys import (
    BAD,
    Blame,
    CanaryPhase,
    CanaryView,
    Dependency,
    PathReport,
    PathTotals,
    PodPath,
    Survey,
    Target,
    TrialReport,
    targets_among,
)
from netready.util.pacing import Bucket, Wakeup

# A canary that is being started or replaced has this many seconds before it counts as silent or absent.
_TIME_TO_START = 20.0
# The agent waits this many seconds before a route change starts a round. The probes can judge the change
# sooner than the canary can, and the canary should not compete with them for the CPU.
_AFTER_THE_PROBES = 0.05
# A peer's connection to the canary shows that inbound traffic works for two of the canary's intervals, plus a
# few seconds in case the peer's next round of tests is slow.
_HEARD_FOR_INTERVALS, _HEARD_SLACK = 2, 3.0
_NAMES = {"service": "Service", "dns": "DNS", "external": "External"}
_STATE_WORDS = {"dead": "lost", "no-large": "large lost", "very-lossy": "lossy"}
_RESULT_WORDS = {True: "ok", False: "lost", None: "trying"}


@dataclass(frozen=True)
class ProofOptions:
    has_canary: bool
    interval: float
    needs: Needs


class CanaryLink:
    """Measures with the node's canary, and exchanges results and blame with the controller.

    It runs even where the canary is turned off, because the trials' results travel in the same annotation.
    """

    def __init__(
        self,
        options: ProofOptions,
        api: Api,
        node_name: str,
        peers: Peers,
        pods: OwnPods,
        cache: ReadCache,
        submit: Callable[[str], None],
    ) -> None:
        self.options = options
        self.blame = Blame()
        self.has_controller = False
        self.view = CanaryView("starting")
        self.surveyor: Surveyor | None = None
        # The totals for the metrics are keyed by the peer's zone and the address family.
        self.totals: defaultdict[tuple[str, int], PathTotals] = defaultdict(PathTotals)
        self.on_change: Callable[[], None] = lambda: None
        self._api, self._node_name = api, node_name
        self._peers, self._pods, self._cache, self._submit = peers, pods, cache, submit
        self._has_trials = False
        self._trial: TrialReport | None = None
        self._targets: tuple[list[Target], list[Target]] = ([], [])
        self._answering_at = time.monotonic()
        self._charged_at = -math.inf
        # A restart of the agent leaves the last report in place, until the canary has been measured again.
        self._resuming_until = time.monotonic() + _TIME_TO_START * options.has_canary
        self._wakeup, self._pod_changed, self._path_failed = Wakeup(), Wakeup(), Wakeup()
        self._bad: set[str] = set()
        # A route change starts an extra round of tests. These are rate-limited, because routes change with
        # every pod.
        self._extra_rounds = Bucket(4, 1 / 5)
        peers.subscribe(self._take_peers)
        pods.subscribe(self._pod_changed.set)
        cache.put(AgentHost.has_canary.key(), options.has_canary)

    def surveyor_for(self, pod: Pod, on_tries: Callable[[Target, Dialled], None] | None = None) -> Surveyor:
        return Surveyor(pod, self._node_name, self.options.needs, self._route_to, on_tries)

    def surroundings(self, with_guests: bool = False) -> Surroundings:
        nodes = {peer.name: peer.addresses for peer in (*(self._peers.sample or ()), *self._peers.spares)}
        servers = [(url.hostname or "", url.port or 443) for url in map(urlsplit, self._api.learned)]
        return Surroundings(*self._targets, self.blame.guests if with_guests else (), nodes, servers)

    def set_node(self, node: Json) -> None:
        before, self.blame = self.blame, blame_on(node)
        is_gated = condition_of(node, names.Condition.CONNECTIVITY).get("status") == "False"
        # A node that was tainted because peers could not connect to it is freed only once those peers get
        # through. So their names are kept even if the controller withdraws its blame.
        if is_gated and not self.blame.charge("in"):
            kept = (one for one in before.charges if one.check == "in" and not one.trial)
            self.blame = replace(self.blame, charges=(*self.blame.charges, *kept))
        self.has_controller = bool(annotation_of(node, names.PEERS_ANNOTATION))
        if self.blame.charge("in") and not before.charge("in"):
            self._charged_at = time.monotonic()
        if set(self.blame.guests) - set(before.guests):
            self._wakeup.set()
        if self.blame != before:
            self._publish()

    def report_trial(self, trial: TrialReport | None) -> None:
        if (trial, True) != (self._trial, self._has_trials):
            self._trial, self._has_trials = trial, True
            self._publish()

    def look_soon(self) -> None:
        """Brings the next round forward, as after a change of route or a sign of repair."""
        if self._extra_rounds.allows():
            asyncio.get_running_loop().call_later(_AFTER_THE_PROBES, self._wakeup.set)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._reread_lost_peers())
            measuring: asyncio.Task[None] | None = None
            while True:
                pod = next((pod for pod in self._pods.canaries if pod.is_running), None)
                if _identity(pod) != _identity(self.surveyor.pod if self.surveyor else None):
                    if measuring:
                        measuring.cancel()
                    self.surveyor = measuring = None
                    if pod:
                        self.surveyor = self.surveyor_for(pod, self._count)
                        measuring = group.create_task(self._keep_measuring(self.surveyor))
                self._publish()
                await self._pod_changed.wait(1 if self.view.phase == "starting" else None)

    def targets(self) -> list[Json]:
        """Lists the canary's targets and their results, for the status page."""
        if not self.surveyor or self.view.phase != "reporting":
            return []
        rows = [
            (target.peer, target.address, _STATE_WORDS.get(meter.state, meter.state), meter.round_trip)
            for target, meter in self.surveyor.meters.items()
            if target not in self.blame.guests
        ]
        peers = len(rows)
        for name, check in (self.surveyor.dependencies or {}).items():
            if check.applies:
                found = check.result()
                rows.append((_NAMES[name], found.target, _RESULT_WORDS[found.works], check.round_trip))
        return [
            {
                "name": name,
                "address": address,
                "result": result,
                # A lost target's last round trip dates from before the loss.
                "roundTripMs": None if result == "lost" else round_trip,
                "isPeer": index < peers,
            }
            for index, (name, address, result, round_trip) in enumerate(rows)
        ]

    async def _keep_measuring(self, surveyor: Surveyor) -> None:
        while True:
            began = time.monotonic()
            await surveyor.measure(lambda: self.surroundings(with_guests=True), self._publish)
            # The pause varies a little, so that nodes that started together drift apart.
            pause = self.options.interval / 2 * random.uniform(0.95, 1)
            await self._wakeup.wait(
                began + (pause if surveyor.caller.answers else min(pause, 0.5)) - time.monotonic()
            )

    async def _reread_lost_peers(self) -> None:
        """Reads the Nodes of unreachable peers again, in case their canaries have new addresses.

        With no controller, a failed path is the only sign that a peer's canary has been replaced.
        """
        while True:
            await self._path_failed.wait(None)
            await self._peers.reread_at_leisure(lambda: self._bad)
            if self._bad:
                self._path_failed.set()

    def _take_peers(self) -> None:
        targets = targets_among(self._peers.sample or ()), targets_among(self._peers.spares)
        if set(targets[0]) != set(self._targets[0]):
            self._wakeup.set()
        self._targets = targets

    def _count(self, target: Target, result: Dialled) -> None:
        peers = (*(self._peers.sample or ()), *self._peers.spares)
        zone = next((peer.zone for peer in peers if peer.name == target.peer), "")
        self.totals[zone, family_of(target.address)].add(result.segments, result.lost, result.round_trip)

    def _phase(self) -> CanaryPhase:
        now = time.monotonic()
        if self.surveyor and (self.surveyor.caller.is_answering or self.surveyor.is_unreachable):
            self._answering_at = now
            return "reporting"
        if now < self._answering_at + _TIME_TO_START:
            return "starting"
        return "silent" if self._pods.canaries or not self._pods.informer.in_sync else "absent"

    def _publish(self) -> None:
        phase = self._phase()
        surveyor, view = self.surveyor if phase == "reporting" else None, CanaryView(phase, blame=self.blame)
        if surveyor:
            lately = time.monotonic() - _HEARD_FOR_INTERVALS * self.options.interval - _HEARD_SLACK
            heard = surveyor.heard_since(max(lately, self._charged_at))
            view = replace(view, survey=surveyor.survey(), heard=tuple(heard))
            if self._peers.sample is not None and not surveyor.in_doubt:
                self._resuming_until = 0
        before, self.view = self.view, view
        self._cache.put(AgentHost.canary.key(), view)
        bad, self._bad = self._bad, {path.peer for path in view.survey.paths if path.state in BAD}
        if self._bad - bad:
            self._path_failed.set()
        if self._trial or self._bad or time.monotonic() >= self._resuming_until:
            self._submit(msgspec.json.encode(self._report(surveyor)).decode())
        if view != before:
            self.on_change()

    def _report(self, surveyor: Surveyor | None) -> PathReport:
        survey, pods = self.view.survey, [surveyor.pod] if surveyor else self._pods.trials
        measured = (path for path in survey.paths if path.state != "trying" and self._bad)
        return PathReport(
            2,
            Survey(
                survey.addresses,
                tuple(
                    PodPath(path.peer, path.address, path.state, path.loss, path.hops) for path in measured
                ),
                {name: Dependency("", check.works) for name, check in survey.checks.items()},
            ),
            reaches_peers=any(path.state == "ok" for path in survey.paths),
            port=pods[0].port(names.PEER_PORT_NAME) if pods else 0,
            interval=self.options.interval,
            has_trials=self._has_trials,
            trial=self._trial,
            guests=surveyor.guest_paths() if surveyor else (),
        )

    def _route_to(self, address: str) -> Route | None:
        route = self._cache.answer(AgentHost.route.key(address, "", ""), set())
        return route if isinstance(route, Route) else None


def _identity(pod: Pod | None) -> object:
    """Identifies a pod by its addresses too, because a reboot keeps its uid and changes its addresses."""
    return pod and (pod.metadata.uid, pod.addresses)
