"""Judges the canary's paths to and from its peers, and whether the node reaches its own pod."""

from msgspec.structs import replace

from netready.model import Family, Grade, Reason, Result, passed, restart_pod, with_remedy
from netready.probes.context import Context
from netready.probes.packets import diagnosis
from netready.probes.packets.judging import awaits_success, failure, is_most, reporting, undecided
from netready.proof.surveys import BAD, CanaryView, Charge, PodPath, caller_name
from netready.util.text import listed

POD_UNREACHABLE = Reason(
    "PodUnreachableFromNode",
    "The node cannot connect to its own pods, so the kubelet's probes fail.",
    (
        restart_pod("Restart {pod}, which sets up the way from the node to its pods."),
        "If that does not help, look for a firewall rule or a reverse-path filter on the pods' links.",
    ),
    only_a_risk=True,
)
UDP_LOST = Reason(
    "UDPLost",
    "Warning: TCP gets through to other nodes' pods, and UDP does not.",
    "Let UDP through between the nodes' pods, if your applications need it.",
)
SMALL_PATH_MTU = Reason(
    "SmallPathMTU",
    "Warning: the path to other nodes' pods has a smaller MTU than the pod. TCP adapts to it, and large UDP "
    "datagrams may be lost.",
    "Lower the CNI's MTU to that of the path.",
    only_a_risk=True,
)
# When the peers are the likelier culprits, the usual remedy would restart the CNI on a node that works.
_LOOK_AT_THE_PEERS = "Leave this node alone, and run `netready explain` on the nodes that the message names."


def reached_by_node(context: Context, probe: str) -> Result:
    view = reporting(context, probe, "from-node")
    works = view.survey.works("from-node")
    if works is None:
        return undecided("the node is still trying to reach its canary")
    if works:
        return replace(passed("the node reaches its canary, as the kubelet's probes do"), vouches=False)
    found = POD_UNREACHABLE.warned("this node cannot connect to its own pods, so the kubelet's probes fail")
    return failure(context, probe, "from-node", found, bool(view.blame.charge("from-node")), suspect=True)


def peers_reached(context: Context, probe: str, family: Family) -> Result:
    view = reporting(context, probe, "out")
    paths = view.survey.paths_in(family)
    good, bad = [path for path in paths if path.state == "ok"], [path for path in paths if path.state in BAD]
    if not paths and not context.serving_peers():
        return context.without_peers("the canary has an address, and no peer to reach yet")
    if not good and (not bad or len(bad) < len(paths)):
        return undecided("the canary has not reached a peer yet")
    outward = _paths_out(context, probe, view, family, good, bad)
    if outward.grade is Grade.FAIL and not outward.unconfirmed:
        return outward
    inward = _paths_in(context, probe, view, family)
    # A probe reports one failure, and that is the one that a trial pod is tested for. With no confirmed
    # outgoing failure, the inbound failure is reported if it is confirmed, or if some outgoing connection
    # works.
    return inward if inward and (good or not inward.unconfirmed) else outward


def _paths_out(
    context: Context, probe: str, view: CanaryView, family: Family, good: list[PodPath], bad: list[PodPath]
) -> Result:
    if not bad:
        return _lesser_trouble(good) or passed(
            "TCP from a pod reaches the sampled peers' canaries", sampled=sorted(path.peer for path in good)
        )
    reached = [path.peer for path in good]
    found = diagnosis.of_paths_out(context, family, bad, reached)
    # The controller's blame stops counting once the paths that it names work again, so that a controller that
    # is down cannot keep the node tainted.
    charge = view.blame.charge("out", family)
    is_charged = charge is not None and view.survey.works("out", family, charge.witnesses) is False
    if good and not is_charged and (len(good) >= len(bad) or "out" in view.blame.excused):
        theirs = replace(found, message=f"{found.message}; the fault is likely on their side")
        return with_remedy(theirs, _LOOK_AT_THE_PEERS)
    is_slight = is_most([path for path in bad if path.state == "lossy"], of=bad)
    # A single unreachable peer is as likely to be broken as this node, unless the node reaches that peer's
    # pod while its own pod cannot even reach the peer's node.
    points_here = not good and (len(bad) > 1 or bool(bad[0].hops and bad[0].hops.blames_this_end))
    judged = failure(context, probe, "out", found, is_charged and not is_slight, is_charged or points_here)
    if judged.grade is Grade.WARN:
        return replace(found, message=f"{found.message}; nothing shows that the fault is on this node")
    return judged


def _paths_in(context: Context, probe: str, view: CanaryView, family: Family) -> Result | None:
    charge = view.blame.charge("in", family)
    if charge and not view.has_heard_most(charge):
        return failure(
            context, probe, "in", diagnosis.of_paths_in(family, charge), charge.state != "lossy", True
        )
    if not any(name.startswith(caller_name("", family)) for name in view.heard) and awaits_success(context):
        unheard = Charge("in", witnesses=tuple(path.peer for path in view.survey.paths_in(family)))
        return failure(context, probe, "in", diagnosis.of_paths_in(family, unheard), charged=False)
    return None


def _lesser_trouble(good: list[PodPath]) -> Result | None:
    if is_most(lose_udp := sorted(path.peer for path in good if path.loses_udp), of=good):
        return UDP_LOST.warned(f"UDP from a pod does not reach {listed(lose_udp)}, though TCP does")
    if is_most(narrow := [path for path in good if path.small_mtu], of=good):
        peers, mtu = listed(sorted(path.peer for path in narrow)), min(path.small_mtu for path in narrow)
        return SMALL_PATH_MTU.warned(f"packets from a pod to {peers} are limited to {mtu} bytes")
    return None
