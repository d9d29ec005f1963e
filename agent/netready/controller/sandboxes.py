"""Tells an agent that the kubelet could not give a pod a network on its node, so that it runs a trial.

Whoever may create Events in any namespace can forge the kubelet's. So only a time is passed on, and it only
starts a trial: the trial pod decides whether the node is broken.
"""

from collections.abc import Callable

from netready import names
from netready.controller.fleet import Fleet
from netready.controller.plan import Decision, FleetPlan
from netready.model import Json, is_windows
from netready.policy.node import annotation_of
from netready.proof.trial.progress import is_about_the_network
from netready.util.timetext import parse_timestamp, timestamp

SELECTOR = "reason=FailedCreatePodSandBox,involvedObject.kind=Pod"
# A sandbox failure older than this many seconds is ignored, because the kubelet retries about every 15 s and
# would have reported a newer one.
FRESH_FOR = 60
# An agent is told of sandbox failures once a minute at most, and less often the more nodes fail. After 25
# Events about a pod, the kubelet sends only one in five minutes. Those five minutes plus the longest pause
# stay within the ten minutes for which an agent remembers a failure, so one bad pod does not bring the soft
# taint back again and again.
PAUSE, _LONGEST_PAUSE, _NODES_PER_PAUSE_SECOND = 60, 240, 5
# If sandboxes fail on more nodes than this at once, the controller records no Events of its own, as the
# kubelets already send many.
_MOST_ANNOUNCED = 20
# Sandbox failures on one node within this many seconds count as one, so that its many pods do not each make
# the controller plan again.
_SAME_FAILURE_FOR = 10
_CLOCK_TOLERANCE = 5


def decide(fleet: Fleet, plan: FleetPlan) -> None:
    now = fleet.now.wall
    failing = {
        name: at
        for name, at in fleet.sandbox_failures.items()
        if name in fleet.nodes and now < at + FRESH_FOR
    }
    pause = min(_LONGEST_PAUSE, max(PAUSE, len(failing) / _NODES_PER_PAUSE_SECOND))
    for name, at in failing.items():
        node = fleet.nodes[name]
        told = parse_timestamp(annotation_of(node, names.SANDBOX_FAILED_ANNOTATION)) or 0
        was_told = at - pause < told <= now + _CLOCK_TOLERANCE
        if was_told or not annotation_of(node, names.BOOT_ID_ANNOTATION):
            continue
        plan.edit(node).annotations[names.SANDBOX_FAILED_ANNOTATION] = timestamp(at)
        if abs(at - told) > 10 * PAUSE and len(failing) <= _MOST_ANNOUNCED:
            effect = "warns" if is_windows(node["metadata"].get("labels")) else "is asked for a trial"
            message = f"the kubelet could not give a pod a network, so the agent {effect}"
            plan.edit(node).decisions.append(Decision("SandboxFailed", message, warning=False))


class SandboxFailures:
    """Keeps one time for each node instead of the Events, of which an outage leaves many thousands."""

    def __init__(self, own_namespace: str, clock: Callable[[], float], on_change: Callable[[], None]) -> None:
        self._own_namespace = own_namespace
        self._clock = clock
        self._on_change = on_change
        self._latest: dict[str, float] = {}

    def recent(self) -> dict[str, float]:
        oldest = self._clock() - FRESH_FOR
        self._latest = {name: at for name, at in self._latest.items() if at > oldest}
        return dict(self._latest)

    def note(self, event: Json) -> None:
        source, pod, now = event.get("source") or {}, event.get("involvedObject") or {}, self._clock()
        # The agent follows its own trial pod, whose failure must not ask for another trial.
        is_trial = pod.get("namespace") == self._own_namespace and "-trial-" in pod.get("name", "")
        if is_trial or source.get("component") != "kubelet":
            return
        # An Event's creationTimestamp is by the API server's clock. Its lastTimestamp is by the node's, but
        # is the only time that changes once the kubelet has begun to combine a pod's similar Events.
        times = map(parse_timestamp, (event["metadata"].get("creationTimestamp"), event.get("lastTimestamp")))
        at = max((time for time in times if time and time <= now + _CLOCK_TOLERANCE), default=0)
        node = source.get("host", "")[:253]
        is_news = at > now - FRESH_FOR and at >= self._latest.get(node, 0) + _SAME_FAILURE_FOR
        if is_news and is_about_the_network(event.get("message", "")):
            self._latest[node] = at
            self._on_change()
