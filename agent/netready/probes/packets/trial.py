"""Turns what happened to real pods on this node into results. proof/trial/ decides when to run a trial."""

from netready.model import (
    NEW_POD_CUT_OFF,
    NO_EVIDENCE,
    NO_POD_YET,
    POD_ADD_FAILING,
    POD_SANDBOX_FAILING,
    Reason,
    Result,
    passed,
    read_pod_log,
    restart_pod,
    skipped,
)
from netready.probes import remedies
from netready.probes.context import Context
from netready.proof.reports import TrialResult
from netready.util.text import listed

ADD_FAILING = Reason(
    POD_ADD_FAILING,
    "Warning: a pod got no network. The node is suspect until a trial pod has been tried.",
    "Wait for the trial. The pod's FailedCreatePodSandBox Event has the plugin's error.",
    only_a_risk=True,
)
ADD_EXCUSED = Reason(
    "PodAddFailedAlone",
    "Warning: a pod got no network, and no trial has shown the node to be at fault.",
    "Look for pods in ContainerCreating on this node. Their Events have the plugin's error.",
    only_a_risk=True,
)
SANDBOX_FAILING = Reason(
    POD_SANDBOX_FAILING,
    "The trial pod gets no network for 20 s, or 70 s if the CNI's daemon is away, or it hangs for 45 s and "
    "then failAfter. The message holds the plugin's own error.",
    (
        "Mend what the plugin's error names: the kubelet's next try finds the repair.",
        read_pod_log("See whether {pod} is running, and read its log."),
    ),
)
CUT_OFF = Reason(
    NEW_POD_CUT_OFF,
    "The trial pod gets an address and reaches nobody, though the canary does. A warning if most peers that "
    "have been tried say the same. A fresh pod is then tried every minute.",
    (
        restart_pod("Restart {pod}: it has stopped setting up policy or routes for new pods."),
        "Or see whether a NetworkPolicy denies netready's trial pods.",
    ),
    only_a_risk=True,
)
NO_POD = Reason(
    NO_POD_YET,
    "A start-up taint waits until a real pod has started on the node, for timing.startupTimeout at most.",
    "See why the canary's or the trial's pod does not start on this node.",
)


def adds(context: Context) -> Result:
    view = context.host.trial()
    if not view.add_failure:
        return skipped("no pod has been seen to fail lately")
    reason = ADD_EXCUSED if view.add_excused else ADD_FAILING
    return reason.then(remedies.pending_pods_here(context)).warned(view.add_failure)


def sandbox(context: Context) -> Result:
    view = context.host.trial()
    match view.sandbox:
        case "fails":
            return SANDBOX_FAILING.failed(f"a new pod gets no network: {view.sandbox_error}")
        case "outdated":
            return skipped("a trial pod got no network, and the next has not been tried yet", NO_EVIDENCE)
        case "works":
            return passed("the last pod that was tried got a network")
    return skipped("no trial pod has been tried")


def new_pod(context: Context) -> Result:
    result, canary = context.host.trial().cut_off, context.host.canary()
    if result is None or not context.host.has_canary():
        return skipped("no trial pod has reached less than a canary does")
    # A trial is judged only while the canary reports. A canary that was replaced meanwhile is a new pod too,
    # so the same fault would silence it.
    if not isinstance(result, TrialResult) or canary.phase != "reporting":
        return skipped("a trial pod reached nobody, and that cannot be checked now", NO_EVIDENCE)
    tried = {peer.address for peer in result.peers}
    reached = {
        peer_result.target.name
        for peer_result in canary.observed.peers
        if peer_result.small == "ok" and peer_result.target.address in tried
    }
    if result.node and not reached:
        return skipped("the canary reaches no more than the trial pod did")
    whom = listed(sorted(reached)) if result.node else "even its own node"
    message = f"a new pod gets an address but cannot reach {whom}, though a running pod can"
    peers = [peer for peer in context.host.peers() or () if peer.ready]
    alike = [peer.name for peer in peers if peer.trial_left_the_node is False]
    # If trial pods are cut off on most peers too, the cause is likely a network policy and not this node.
    if len(alike) > sum(peer.trial_left_the_node is True for peer in peers):
        return CUT_OFF.warned(f"{message}; it is the same on {listed(alike)}", alike=alike)
    return CUT_OFF.failed(message)


def first_pod(context: Context) -> Result:
    if context.host.trial().awaits_pod:
        reason = NO_POD.then(remedies.pending_pods_here(context))
        return reason.unknown("waiting for a first pod to start on the node")
    return skipped("no start-up taint is waiting for a pod")
