"""Turns the canary's findings into ConnectivityReady, and puts the blame on the right node.

A loss alone cannot say which end is broken. So this node fails only when it is cut off from all, in
both directions, while at least two of the peers that it has lost say that they reach others.
Those peers are called witnesses.
"""

import contextlib
from functools import partial

from netready.host.canary import CanaryView, Dependency, Reach, parse_canary_status, path_name
from netready.host.facts import Pace, Pending
from netready.model import Family, Grade, Reason, Result, family_of, passed, skipped
from netready.names import Condition
from netready.probes.context import Context, Done
from netready.probes.peers import PEERS_UNCONFIRMED
from netready.util.text import listed

_REREAD = Pace(1, 60, 20)
_FEWEST_WITNESSES = 2


NO_PATH = Reason(
    "NoPath",
    "The canary reaches no peer, while they reach each other. A warning where the blame is unclear.",
    "Look for a firewall on the tunnel's port or on the forward hook, a missing cloud route, or source "
    "checks in the fabric.",
)
LARGE_PACKETS_LOST = Reason(
    "LargePacketsLost",
    "Small packets from the canary reach its peers, and full-size ones do not.",
    "Lower the CNI's MTU, or find the small MTU on the path.",
)
SERVICE_UNREACHABLE = Reason(
    "ServiceUnreachable",
    "The canary cannot connect to a Service. A warning unless its peers can.",
    "See whether kube-proxy, or what replaces it, works on this node.",
)
DNS_FAILING = Reason(
    "DNSFailing",
    "The canary cannot resolve a cluster name. A warning unless its peers can.",
    "Look at cluster DNS, and at any DNS cache on this node.",
)
CANARY_SILENT = Reason(
    "CanarySilent",
    "The canary has gone quiet on a node that it had found broken.",
    "See whether the canary's pod on this node is running.",
)


DEPENDENCIES = {"service": (SERVICE_UNREACHABLE, "connect to"), "dns": (DNS_FAILING, "resolve")}


def _view(context: Context) -> CanaryView:
    view = context.host.canary()
    if view.phase != "reporting":
        raise Done(_undecided(context, view, "the canary on this node is not reporting"))
    return view


def _undecided(context: Context, view: CanaryView, message: str) -> Result:
    """A silent canary never taints or holds up a new node. Nor does it lift a taint, until it is gone."""
    published = context.host.published(Condition.CONNECTIVITY)
    if published and view.phase == "starting":
        raise Pending
    if published and published.status != "True" and view.phase != "gone":
        return CANARY_SILENT.unknown(message)
    return skipped(message)


def peers_reached(context: Context, family: Family) -> Result:
    view = _view(context)
    peers = [one for one in view.observed.peers if family_of(one.target.address) == family]
    answering = [one for one in peers if one.small == "ok"]
    if not peers:
        # A new canary has no targets until the agent has answered its first report.
        if any(peer.ready and peer.canary for peer in context.host.peers() or ()) and not view.observed.peers:
            return _undecided(context, view, "the canary has not tried its peers yet")
        return context.without_peers("the canary has an address, and no peer to reach yet")
    results = [_path(context, view, family, peers, large=False)]
    if answering:
        results.append(_path(context, view, family, answering, large=True))
    order = (Grade.FAIL, Grade.UNKNOWN, Grade.SKIPPED, Grade.WARN, Grade.PASS)
    return min(results, key=lambda result: order.index(result.grade))


def _path(context: Context, view: CanaryView, family: Family, peers: list[Reach], large: bool) -> Result:
    states = {one.target.name: one.large if large else one.small for one in peers}
    lost, reached = (
        sorted(name for name, state in states.items() if state == wanted) for wanted in ("lost", "ok")
    )
    if not reached and len(lost) < len(states):
        return _undecided(context, view, "the canary is still trying its peers")
    if not lost:
        return passed("packets from a pod reach the sampled peers' canaries", sampled=sorted(states))
    reason, what = (LARGE_PACKETS_LOST, "full-size packets") if large else (NO_PATH, "packets")
    path, evidence = path_name(family, large), {"lost": lost, "reached": reached}
    alone = not reached and path not in view.observed.heard
    # Reading the peers again also finds the addresses of replaced canaries. Losing the last peer changes
    # the key, and so forces a new read: a failure must never rest on what the peers said earlier.
    reread = partial(context.host.reread_peers, (f"{path} alone" if alone else path, *lost), _REREAD)
    if not alone or len(lost) < _FEWEST_WITNESSES:
        # Warn without waiting for the API server, or the probe's earlier failure would go on counting.
        with contextlib.suppress(Pending):
            reread()
    else:
        if not reread().ok:
            return PEERS_UNCONFIRMED.unknown(f"cannot ask the API server how {listed(lost)} fare", peers=lost)
        witnesses = _witnesses(context, view, path, peers)
        if len(witnesses) >= _FEWEST_WITNESSES and len(witnesses) * 2 > len(lost):
            message = (
                f"{what} from a pod reach none of {listed(lost)} over IPv{family}, "
                "though they reach each other"
            )
            return reason.failed(message, witnesses=witnesses, **evidence)
    blame = (
        "nobody can tell which side is at fault"
        if len(lost) * 2 >= len(states)
        else "the fault is likely theirs"
    )
    return reason.warned(f"{what} from a pod do not reach {listed(lost)}; {blame}", **evidence)


def _witnesses(context: Context, view: CanaryView, path: str, tried: list[Reach]) -> list[str]:
    addresses = {one.target.name: one.target.address for one in tried}
    return [
        peer.name
        for peer in context.host.peers() or ()
        if peer.ready
        and (canary_status := parse_canary_status(peer.canary))
        and addresses.get(peer.name) in canary_status.addresses
        and path in canary_status.reaches
        # A dead peer's annotation stays on its Node. One that lists us as lost is from after the fault.
        and (not view.sees_everyone or context.node.name in canary_status.lost.get(path, ()))
    ]


def dependency(context: Context, name: str) -> Result:
    view = _view(context)
    found: Dependency | None = getattr(view.observed, name)
    if found is None:
        return skipped("the canary has no such target")
    if found.state == "trying":
        return _undecided(context, view, f"the canary is still trying {found.target}")
    reason, verb = DEPENDENCIES[name]
    if found.state == "ok":
        return passed(f"a pod can {verb} {found.target}")
    if found.peers_succeed:
        return reason.failed(
            f"a pod here cannot {verb} {found.target}, though its peers can",
            target=found.target,
        )
    return reason.warned(f"a pod cannot {verb} {found.target}", target=found.target)
