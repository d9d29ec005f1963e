"""What is known of the trial pods on a node: what one reports, and what the agent has made of that."""

from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, json

from netready.host.canary import Short

# "waiting" is for a turn, or for the pause between two trials. "inconclusive" proves nothing either way.
Phase = Literal["waiting", "running", "passed", "failed", "inconclusive"]
# "starting" has not had time to report. "absent" has no pod, and "silent" has one that does not report.
CanaryState = Literal["off", "starting", "reporting", "silent", "absent"]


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


class Trial(Struct, frozen=True, omit_defaults=True):
    """A node's latest trial."""

    phase: Phase
    # Why it is run, such as "node/binaries fails".
    cause: str
    # How far it has got, or what it found.
    message: str = ""
    # When it entered this phase.
    time: str = ""
    # PodSandboxFailing or NewPodCutOff if it failed. TrialUnavailable if no pod could be run.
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


def parse_proof(annotation: str) -> Proof | None:
    try:
        return json.decode(annotation, type=Proof)
    except (DecodeError, UnicodeError, RecursionError):
        return None
