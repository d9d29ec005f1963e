"""What is known of the trial pods on a node: what one reports, and what the agent has made of that."""

from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, json

from netready.host.canary import Short

# "waiting" is for a turn, or for the pause between two trials. "inconclusive" proves nothing either way.
Phase = Literal["waiting", "running", "passed", "failed", "inconclusive"]
# "starting" has not had time to report. "absent" has no pod, and "silent" has one that does not report.
CanaryState = Literal["off", "starting", "reporting", "silent", "absent"]


UNAVAILABLE, NOBODY_REACHED = "TrialUnavailable", "NobodyReached"


class Echoed(Struct, frozen=True, array_like=True):
    """How a trial pod fared with one address of a peer's canary."""

    address: Short
    small: bool
    large: bool
    # Whether the peer saw the pod's own address as the source.
    same_source: bool


class TrialResult(Struct, frozen=True):
    """The trial pod's termination message. The kubelet delivers it, so it needs no pod network."""

    # Whether the pod's own node answered, if only with a refusal.
    node: bool
    # None if it had no Service to try.
    service: bool | None = None
    peers: Annotated[tuple[Echoed, ...], Meta(max_length=32)] = ()

    @property
    def left_the_node(self) -> bool:
        return bool(self.service) or any(peer.small for peer in self.peers)


class Trial(Struct, frozen=True, omit_defaults=True):
    """A node's latest trial."""

    phase: Phase
    # Why it is run, such as "node/binaries fails".
    cause: str
    # How far it has got, or what it found.
    message: str = ""
    # When it entered this phase.
    time: str = ""
    # PodSandboxFailing or NewPodCutOff if it failed. TrialUnavailable if no pod could be run, and
    # NobodyReached if it is not clear why the pod reached nobody.
    reason: str = ""


class Overruled(Struct, frozen=True):
    """A failing probe that a trial pod has turned into a warning."""

    probe: str
    # A digest of what the probe said. Another failure of the same probe is not covered.
    finding: str
    time: str


class Proof(Struct, frozen=True, omit_defaults=True):
    """A Node's netready/proof annotation. A Node has none while the canary and trials are both off."""

    canary: CanaryState = "off"
    trials: bool = False
    trial: Trial | None = None
    # The value of netready/trial-request that `trial` answers.
    request: str = ""
    overruled: tuple[Overruled, ...] = ()
    # For peers: whether the last trial pod that started reached beyond its node, and when.
    left_the_node: tuple[bool, str] | None = None


class TrialView(Struct, frozen=True):
    """What the agent's probes know of real pods on this node."""

    # What befell the last pod that got no network, and whether a trial has since cleared the node.
    add_failure: str = ""
    add_excused: bool = False
    # "outdated" has failed, and no trial pod is there to say whether it still does.
    sandbox: Literal["untried", "works", "fails", "outdated"] = "untried"
    sandbox_error: str = ""
    # The result of a trial pod that reached nobody.
    cut_off: TrialResult | Literal["outdated"] | None = None
    # Whether a start-up taint is waiting for a real pod to start.
    awaits_pod: bool = False
    overruled: tuple[Overruled, ...] = ()


def parse_proof(annotation: str) -> Proof | None:
    try:
        return json.decode(annotation, type=Proof)
    except (DecodeError, UnicodeError, RecursionError):
        return None
