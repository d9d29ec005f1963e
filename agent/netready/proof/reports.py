"""What a node's trials have shown, as the annotation netready/proof and snapshots store it."""

from typing import Literal

from msgspec import Struct

from netready.model import NEW_POD_CUT_OFF, NEW_SERVICE_UNREACHABLE
from netready.proof.surveys import CanaryPhase, Checks

# A "waiting" trial waits for a Lease, or for the pause between two trials to end. An "inconclusive" trial
# proves nothing either way.
Phase = Literal["waiting", "running", "passed", "failed", "inconclusive"]
CanaryState = Literal["off", CanaryPhase]

UNAVAILABLE = "TrialUnavailable"


def new_pod_reason(failing: Checks) -> str:
    """Names the fault of a node whose trial pod fails these checks, although its canary passes them."""
    return NEW_SERVICE_UNREACHABLE if failing == ("new-service",) else NEW_POD_CUT_OFF


class Trial(Struct, frozen=True, omit_defaults=True):
    """A node's latest trial."""

    phase: Phase
    # The cause says why the trial is run, such as "node/binaries fails".
    cause: str
    # The message says how far the trial has got, or what it found.
    message: str = ""
    # `time` is when the trial entered its current phase.
    time: str = ""
    # A failed trial has the reason of the failure that it found or confirmed. An inconclusive trial has
    # TrialUnavailable if no pod could be run.
    reason: str = ""


class Overruled(Struct, frozen=True):
    """A failing probe that a trial pod has turned into a warning."""

    probe: str
    # `finding` is the digest of the overruled failure, so that a different failure of the same probe still
    # counts.
    finding: str
    time: str


class Proof(Struct, frozen=True, omit_defaults=True):
    """A Node's netready/proof annotation. A Node has none while the canary and trials are both off."""

    canary: CanaryState = "off"
    trials: bool = False
    trial: Trial | None = None
    # `trial` is the answer to this value of the annotation netready/trial-request.
    request: str = ""
    overruled: tuple[Overruled, ...] = ()


class TrialView(Struct, frozen=True):
    """What the agent's probes know of real pods on this node."""

    # `add_failure` describes the last pod that got no network. `add_excused` means that this failure no
    # longer adds the soft taint, as after a trial pod has worked.
    add_failure: str = ""
    add_excused: bool = False
    # "outdated" means that the last sandbox failed, and no trial pod exists now to show whether sandboxes
    # still do.
    sandbox: Literal["untried", "works", "fails", "outdated"] = "untried"
    sandbox_error: str = ""
    # `new_pod_fails` has the checks that failed for the last trial pod and not for the canary. It is
    # "outdated" if some did, and no trial pod has repeated them lately.
    new_pod_fails: Checks | Literal["outdated"] = ()
    # A trial pod's failure is excused if trial pods on healthy nodes fail in the same way.
    new_pod_excused: bool = False
    # `confirmed` names the canary's failing probes whose check a trial pod has failed too.
    confirmed: tuple[str, ...] = ()
    # `awaits_pod` keeps the start-up taint on until a real pod has started on the node.
    awaits_pod: bool = False
    overruled: tuple[Overruled, ...] = ()
