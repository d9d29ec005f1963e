"""Turns what happened to real pods on this node into results. proof/trial/ decides when to run a trial."""

from msgspec.structs import replace

from netready.model import (
    FAILED_ADD_MEMORY,
    NEW_POD_CUT_OFF,
    NEW_SERVICE_UNREACHABLE,
    NO_EVIDENCE,
    NO_POD_YET,
    POD_ADD_FAILING,
    POD_SANDBOX_FAILING,
    Grade,
    Reason,
    Result,
    passed,
    read_pod_log,
    restart_pod,
    skipped,
)
from netready.probes import remedies
from netready.probes.context import Context
from netready.probes.packets.judging import awaits_success
from netready.proof.reports import new_pod_reason
from netready.proof.surveys import CHECK_WORDS
from netready.util.text import listed

ADD_FAILING = Reason(
    POD_ADD_FAILING,
    "Warning: a pod got no network. The node is suspect until a trial pod has been tried.",
    "Wait for the trial. The pod's FailedCreatePodSandBox Event has the plugin's error.",
    only_a_risk=True,
)
ADD_EXCUSED = Reason(
    "PodAddFailedAlone",
    "Warning: a pod got no network, but no trial has shown the node to be at fault. The cause may be in "
    "that pod's own spec.",
    "Look for pods in ContainerCreating on this node. Their Events have the plugin's error.",
    only_a_risk=True,
)
SANDBOX_FAILING = Reason(
    POD_SANDBOX_FAILING,
    "The CNI plugin keeps failing, or hangs, when it sets up the trial pod's network. The message has the "
    "plugin's own error.",
    (
        "Fix the cause that the plugin's error names. The kubelet keeps retrying, so the taint then goes.",
        read_pod_log("See whether {pod} is running, and read its log."),
    ),
)
CUT_OFF = Reason(
    NEW_POD_CUT_OFF,
    "Existing pods work, but new pods do not. Two trial pods in a row got an address and failed a check "
    "that the canary passes. It only warns if trial pods fail in the same way on other nodes.",
    (
        restart_pod("Restart {pod}: it has stopped setting up policy or routes for new pods."),
        "Or see whether a NetworkPolicy denies netready's trial pods.",
    ),
    only_a_risk=True,
)
NEW_SERVICE_DEAD = Reason(
    NEW_SERVICE_UNREACHABLE,
    "Services do not reach new pods on this node: the canary cannot connect to the trial pod through a "
    "Service, although its endpoint has been published. It only warns if the same is true on other nodes.",
    "Restart kube-proxy on this node, or what replaces it. If pods are behind a bridge, see that "
    "net.bridge.bridge-nf-call-iptables is 1.",
    only_a_risk=True,
)
NO_POD = Reason(
    NO_POD_YET,
    "The start-up taint stays until a canary or trial pod has started on the node, or until "
    "timing.startupTimeout has passed.",
    "See why the canary's or the trial's pod does not start on this node.",
)


def adds(context: Context) -> Result:
    view = context.host.trial()
    if not view.add_failure:
        return skipped("no pod has lately been seen to fail to get a network")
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
    return skipped("no trial pod has been started on this node")


def new_pod(context: Context) -> Result:
    view, blame = context.host.trial(), context.host.canary().blame
    if view.new_pod_fails == "outdated":
        return skipped("a trial pod has failed, and the next has not been tried yet", NO_EVIDENCE)
    if not view.new_pod_fails:
        return skipped("no trial pod has failed a check that the canary passes")
    if new_pod_reason(view.new_pod_fails) == NEW_SERVICE_UNREACHABLE:
        reason = NEW_SERVICE_DEAD.then(remedies.restart(context, remedies.KUBE_PROXY))
        found = reason.warned(
            "a pod here cannot connect to a Service whose endpoint is a new pod on this node"
        )
    else:
        failing = listed(CHECK_WORDS[check] for check in view.new_pod_fails)
        found = CUT_OFF.warned(f"a new pod gets an address, but these fail for it: {failing}")
    if view.new_pod_excused and not awaits_success(context):
        return replace(found, message=f"{found.message}; it is the same on other nodes")
    is_charged = any(blame.charge(check, trial=True) for check in view.new_pod_fails)
    return replace(found, grade=Grade.FAIL, check=view.new_pod_fails[0], unconfirmed=not is_charged)


def first_pod(context: Context) -> Result:
    if context.host.trial().awaits_pod:
        reason = NO_POD.then(remedies.pending_pods_here(context))
        return reason.unknown("waiting for a first pod to start on the node")
    return skipped("the node has no start-up taint that stays until a first pod starts")


def kubelet_sandboxes(context: Context) -> Result:
    """Warns if the kubelet has lately failed to give a pod a network. It is for a node with no trials."""
    failed_at = context.host.sandbox_failed_at()
    if not failed_at or context.host.server_reached(failed_at + FAILED_ADD_MEMORY):
        return skipped("no pod has lately been seen to fail to get a network")
    reason = ADD_EXCUSED.then(remedies.pending_pods_here(context))
    return reason.warned("the kubelet could not give a pod a network")


BUILTINS = {"sandboxes": kubelet_sandboxes}
