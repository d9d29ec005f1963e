"""Turns the canary's findings into ConnectivityReady, and puts the blame on the right node.

A loss alone cannot say which end is broken. So this node fails only when it is cut off from all, in
both directions, while at least two of the peers that it has lost testify that they reach others.
"""

import contextlib
from collections.abc import Iterator
from functools import partial

from netready.canary.report import Dependency, Reach, View, path_name, testimony_of
from netready.host.facts import Pace, Pending
from netready.model import Family, Grade, Result, failed, family_of, passed, skipped, unknown, warned
from netready.names import Condition
from netready.probes.context import Context, Done
from netready.probes.step import Step
from netready.text import listed

_REREAD = Pace(1, 60, 20)
_FEWEST_WITNESSES = 2
_NO_PATH = (
    "NoPath",
    "packets",
    "Look for a firewall on the tunnel's port or on the forward hook, "
    "a missing cloud route, or source checks in the fabric.",
)
_LARGE = ("LargePacketsLost", "full-size packets", "Lower the CNI's MTU, or find the small MTU on the path.")
_DEPENDENCIES = {
    "service": (
        "ServiceUnreachable",
        "connect to",
        "See whether kube-proxy, or what replaces it, works on this node.",
    ),
    "dns": ("DNSFailing", "resolve", "Look at cluster DNS, and at any DNS cache on this node."),
}


def steps(context: Context) -> Iterator[Step]:
    if not context.host.has_canary():
        return
    for family in context.site.families:
        name = "canary/peers" + "-ipv6" * (family == 6)
        yield Step(name, "canary/peers", Condition.CONNECTIVITY, partial(_peers, context, family), family)
    for name in _DEPENDENCIES:
        yield Step(
            f"canary/{name}", f"canary/{name}", Condition.CONNECTIVITY, partial(_dependency, context, name)
        )


def _view(context: Context) -> View:
    view = context.host.canary()
    if view.phase != "reporting":
        raise Done(_undecided(context, view, "the canary on this node is not reporting"))
    return view


def _undecided(context: Context, view: View, message: str) -> Result:
    """No word from the canary never taints, and holds up no new node. Nor is it a recovery, for a while."""
    published = context.host.published(Condition.CONNECTIVITY)
    if published and view.phase == "starting":
        raise Pending
    if published and published.status != "True" and view.phase != "gone":
        return unknown("CanarySilent", message, "See whether the canary's pod on this node is running.")
    return skipped(message)


def _peers(context: Context, family: Family) -> Result:
    view = _view(context)
    peers = [one for one in view.observed.peers if family_of(one.target.address) == family]
    answering = [one for one in peers if one.small == "ok"]
    if not peers:
        # A new canary has no targets until the agent has answered its first report.
        if any(peer.ready and peer.canary for peer in context.host.peers() or ()) and not view.observed.peers:
            return _undecided(context, view, "the canary has not tried its peers yet")
        return passed("the canary has an address, and no peer to reach yet")
    results = [_path(context, view, family, peers, large=False)]
    if answering:
        results.append(_path(context, view, family, answering, large=True))
    order = (Grade.FAIL, Grade.UNKNOWN, Grade.SKIPPED, Grade.WARN, Grade.PASS)
    return min(results, key=lambda result: order.index(result.grade))


def _path(context: Context, view: View, family: Family, peers: list[Reach], large: bool) -> Result:
    states = {one.target.name: one.large if large else one.small for one in peers}
    lost, reached = (
        sorted(name for name, state in states.items() if state == wanted) for wanted in ("lost", "ok")
    )
    if not reached and len(lost) < len(states):
        return _undecided(context, view, "the canary is still trying its peers")
    if not lost:
        return passed("packets from a pod reach the sampled peers' canaries", sampled=sorted(states))
    reason, what, remedy = _LARGE if large else _NO_PATH
    path, evidence = path_name(family, large), {"lost": lost, "reached": reached}
    alone = not reached and path not in view.observed.heard
    # This also brings new addresses, where peers' canaries have been replaced. Being left alone is a
    # new question, so that blame never rests on testimony that was read before.
    reread = partial(context.host.reread_peers, (path + " alone" * alone, *lost), _REREAD)
    if not alone or len(lost) < _FEWEST_WITNESSES:
        # A warning does not wait: until it is given, an earlier failure would stand, and ripen.
        with contextlib.suppress(Pending):
            reread()
    else:
        if not reread().ok:
            return unknown(
                "PeersUnconfirmed", f"cannot ask the API server how {listed(lost)} fare", peers=lost
            )
        witnesses = _witnesses(context, view, path, peers)
        if len(witnesses) >= _FEWEST_WITNESSES and len(witnesses) * 2 > len(lost):
            message = (
                f"{what} from a pod reach none of {listed(lost)} over IPv{family}, "
                "though they reach each other"
            )
            return failed(reason, message, remedy, witnesses=witnesses, **evidence)
    blame = (
        "nobody can tell which side is at fault"
        if len(lost) * 2 >= len(states)
        else "the fault is likely theirs"
    )
    return warned(reason, f"{what} from a pod do not reach {listed(lost)}; {blame}", remedy, **evidence)


def _witnesses(context: Context, view: View, path: str, tried: list[Reach]) -> list[str]:
    addresses = {one.target.name: one.target.address for one in tried}
    return [
        peer.name
        for peer in context.host.peers() or ()
        if peer.ready
        and (testimony := testimony_of(peer.canary))
        and addresses.get(peer.name) in testimony.addresses
        and path in testimony.reaches
        # A peer that has just died leaves its old testimony behind. One that names us is alive.
        and (not view.sees_everyone or context.node.name in testimony.lost.get(path, ()))
    ]


def _dependency(context: Context, name: str) -> Result:
    view = _view(context)
    found: Dependency | None = getattr(view.observed, name)
    if found is None:
        return skipped("the canary has no such target")
    if found.state == "trying":
        return _undecided(context, view, f"the canary is still trying {found.target}")
    reason, verb, remedy = _DEPENDENCIES[name]
    if found.state == "ok":
        return passed(f"a pod can {verb} {found.target}")
    if found.peers_succeed:
        return failed(
            reason,
            f"a pod here cannot {verb} {found.target}, though its peers can",
            remedy,
            target=found.target,
        )
    return warned(reason, f"a pod cannot {verb} {found.target}", remedy, target=found.target)
