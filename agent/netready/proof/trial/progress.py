"""Decides from a trial pod's status and Events whether its sandbox works, has failed or hangs.

    it has an address, or its image is being pulled     it has a network
    it is refused, evicted, or its image cannot be had  it proves nothing
    its sandbox fails, but not for a CNI plugin         it proves nothing
    its ADDs have been failing for 9 s                  it gets no network
    its kubelet has had it for 45 s, and says nothing   it gets no network

Both waits start over whenever another pod gets a network, or the API server or the kubelet was away.
"""

import math
import re
from collections.abc import Collection

from netready.kube.objects import Event, Pod
from netready.names import AGENT_PORT_NAME
from netready.util.text import printable

# A CNI plugin that hangs causes no Event for minutes, so this long a silence counts as a failure.
_SANDBOX_HANGS_AFTER = 45.0
# The kubelet retries a sandbox after 10 to 15 s, so a sandbox that has been failing for 9 s has failed twice.
# Its condition turns False only after a third failure.
_FAILING_FOR = 9.0
# The kubelet drops most Events after a pod's first 25. Even with no new Event, the kubelet has surely tried
# again within this many seconds.
_LONGEST_RETRY = 20.0
_TIME_TO_START = 5.0
_LONGEST_ERROR = 600

# containerd, CRI-O and cri-dockerd put these words in front of a CNI plugin's error.
_CNI_ERROR = re.compile(
    r'failed to setup network for sandbox "\w*": |failed to create pod network sandbox \S+: '
    r"|networkPlugin cni failed to set up pod \S+ network: "
    # CRI-O runs the plugin's CHECK after each ADD, and fails the sandbox if that fails.
    r"|failed to get network status for pod sandbox \S+: "
)
_SANDBOX_ID = re.compile(r"\b[0-9a-f]{64}\b")
_DAEMON_AWAY = re.compile(r"connection refused|dial unix|connect: no such file|unable to connect to", re.I)
# A hung ADD shows first as the kubelet's timeout, and then as containerd's or CRI-O's refusal to begin a
# second sandbox for the pod.
_HUNG = re.compile("DeadlineExceeded|failed to reserve sandbox name|name is reserved")
_IMAGE = re.compile("sandbox image|pull")
_PAST_THE_SANDBOX = ("Pulling", "Pulled", "Created", "Started")


class Unavailable(Exception):
    """The trial cannot be run, for a reason that says nothing of the node's network."""


def refuse_if_stuck(pod: Pod) -> None:
    """Raises Unavailable if the pod's program will not run."""
    if pod.status.phase == "Failed":
        raise Unavailable(f"the kubelet ended the trial pod: {pod.status.reason} {pod.status.message}")
    if not pod.port(AGENT_PORT_NAME):
        raise Unavailable(f"the trial pod declares no port named {AGENT_PORT_NAME}")
    for container in pod.status.containers[:1]:
        if ended := container.state.terminated or container.last_state.terminated:
            raise Unavailable(f"the trial pod ended with {ended.reason} (exit code {ended.exit_code})")
        if (waiting := container.state.waiting) and waiting.reason not in ("", "ContainerCreating"):
            raise Unavailable(f"the trial pod cannot start: {waiting.reason} {waiting.message}")


class Sandbox:
    """The kubelet's attempts to give one trial pod its network."""

    def __init__(self, has_failed: bool = False) -> None:
        """Set `has_failed` if the previous agent had already found that this pod gets no network."""
        self.error = ""
        self.has_network = False
        # `was_troubled` means that the pod's set-up has failed or hung, even if the pod has got its network
        # since.
        self.was_troubled = has_failed
        # `failing_at` is the latest time at which the sandbox is known to have been failing, or minus
        # infinity.
        self.failing_at = -math.inf
        # An outage of the CNI's daemon during the trial is remembered after the daemon is back, so that
        # sandbox failures from the outage still get a daemon's longer wait before a taint.
        self.daemon_was_away = False
        # `daemon_needs` is the longest failAfter among the probes that found a daemon down during the trial.
        self.daemon_needs = 0.0
        # `adds_work` means that another pod's CNI ADD has worked on the node, and none has failed or hung
        # since.
        self.adds_work = False
        self._has_failed = has_failed
        self._failures = self._retries = 0
        self._retried_at = -math.inf
        self._first_failure: float | None = None
        self._waiting_since: float | None = None

    @property
    def fails(self) -> bool:
        return self._first_failure is not None and self.failing_at >= self._first_failure + _FAILING_FOR

    def start_over(self) -> None:
        self.error, self.failing_at = "", -math.inf
        self._has_failed = self.daemon_was_away = False
        self.daemon_needs = 0.0
        self._first_failure = self._waiting_since = None

    def lose_sight(self) -> None:
        """Forgets the pod's failures, because the API server or the kubelet is away.

        A failure that the previous agent found is kept until this agent has seen the pod.
        """
        if self._waiting_since is not None:
            self.start_over()

    def observe(self, pod: Pod, events: Collection[Event], now: float) -> None:
        # A pod's status shows no address until its image has been pulled.
        self.has_network = bool(pod.addresses) or any(event.reason in _PAST_THE_SANDBOX for event in events)
        failed = [event for event in events if event.reason == "FailedCreatePodSandBox"]
        self.was_troubled |= bool(failed)
        if self.has_network or not pod.awaits_network:
            self.start_over()
            return
        if not pod.status.containers:
            return  # The kubelet has not taken the pod up yet.
        self._waiting_since = self._waiting_since or now
        self.was_troubled |= now >= self._waiting_since + _SANDBOX_HANGS_AFTER
        failures = sum(event.count for event in failed)
        if failures != self._failures and failed:
            self.error = _plugin_error(max(failed, key=lambda event: event.last_timestamp or "").message)
            self._first_failure = -math.inf if self._has_failed else self._first_failure or now
            self.failing_at = now
            self.daemon_was_away |= bool(_DAEMON_AWAY.search(self.error))
        self._failures = failures
        # If the CNI plugin's DEL fails as well as its ADD, the Event SandboxChanged is the only sign that the
        # kubelet has tried again.
        retries = sum(event.count for event in events if event.reason == "SandboxChanged")
        if retries != self._retries:
            self._retries, self._retried_at = retries, now
        if self.error:
            failed_retry = self._retried_at if now >= self._retried_at + _TIME_TO_START else -math.inf
            self.failing_at = max(self.failing_at, failed_retry, now - _LONGEST_RETRY)
        elif now >= self._waiting_since + _SANDBOX_HANGS_AFTER or self._has_failed:
            if held_up := next(
                (event for event in events if event.reason in ("NetworkNotReady", "FailedMount")), None
            ):
                raise Unavailable(f"the kubelet does not start the trial pod: {held_up.message}")
            if self.adds_work:
                raise Unavailable("the trial pod does not start, though ADDs work")
            self._first_failure, self.failing_at = -math.inf, now

    @property
    def explanation(self) -> str:
        return self.error or f"its sandbox has not been set up after {_SANDBOX_HANGS_AFTER:.0f}s"


def is_about_the_network(message: str) -> bool:
    """Whether a FailedCreatePodSandBox Event tells of a CNI plugin's error, or of a set-up that hangs."""
    return bool(_CNI_ERROR.search(message) or (_HUNG.search(message) and not _IMAGE.search(message)))


def _plugin_error(message: str) -> str:
    if marker := _CNI_ERROR.search(message):
        # The sandbox's id is masked, because it differs in each attempt and every changed message is a write
        # to the Node.
        return printable(_SANDBOX_ID.sub("ID", message[marker.end() :]), _LONGEST_ERROR)
    if is_about_the_network(message):
        return "the runtime gave up waiting for its sandbox"
    raise Unavailable(f"the runtime cannot start the trial pod: {message}")
