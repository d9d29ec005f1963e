"""Judges what pods need besides their peers: a Service, DNS, an external server, masquerading, kube-proxy."""

import re

from netready.host.facts import Pace, Reply
from netready.host.memory import Subject
from netready.model import Reason, Result, family_of, passed, restart_pod, skipped
from netready.names import MEMORY_ANNOTATION
from netready.probes import remedies
from netready.probes.context import Context
from netready.probes.packets.canary import reporting, undecided
from netready.proof.reports import Dependency, Observed
from netready.util.commands import on_node, with_kubectl

SERVICE_UNREACHABLE = Reason(
    "ServiceUnreachable",
    "The canary cannot connect to a Service. A warning unless its peers can. Nobody is blamed for 90 s "
    "after a failure that the peers shared.",
    "See whether kube-proxy, or what replaces it, works on this node.",
)
DNS_FAILING = Reason(
    "DNSFailing",
    "The canary cannot resolve a cluster name. A warning unless its peers can. It takes two such peers.",
    "Look at cluster DNS, and at any DNS cache on this node.",
)
EXTERNAL_UNREACHABLE = Reason(
    "ExternalUnreachable",
    "The canary cannot connect to the server that canary.external names. A warning unless its peers can.",
    "Look for a firewall on the way out, and at this node's masquerade rules.",
)
MASQUERADE_MISSING = Reason(
    "MasqueradeMissing",
    "Packets from this node's pods leave the pod network with their own address, and the peers' do not. "
    "Only a warning. A pool of nodes may be routed on purpose.",
    restart_pod("Restart {pod}, or whatever writes its masquerade rules."),
)

DEPENDENCIES = {
    "service": (SERVICE_UNREACHABLE, "connect to"),
    "dns": (DNS_FAILING, "resolve"),
    "external": (EXTERNAL_UNREACHABLE, "connect to"),
}
_NOT_MASQUERADED = "this node does not masquerade its pods' packets, though its peers do"
_PORT = 10256
_USUAL_PAUSE, _SHORT_PAUSE = 30.0, 5.0
_MEMORY_KEY = (Subject.KUBE_PROXY, "")
_READ_LOG = "Read the log of kube-proxy on this node."
_IF_REMOVED = f"If it was removed on purpose, remove the Node's annotation {MEMORY_ANNOTATION}."
_NOT_ELIGIBLE = re.compile(r'"nodeEligible":\s*false')

KUBE_PROXY_UNHEALTHY = Reason(
    "KubeProxyUnhealthy",
    "kube-proxy says that its rules are out of date, or its health port once answered and now does not. "
    "Before you remove kube-proxy, put canary/kube-proxy in probes.disable.",
    f"{_READ_LOG} {_IF_REMOVED}",
)


def dependency(context: Context, name: str) -> Result:
    view = reporting(context)
    found: Dependency | None = getattr(view.observed, name)
    if found is None:
        return skipped("the canary has no such target")
    if found.state == "trying":
        return undecided(context, view, f"the canary is still trying {found.target}")
    reason, verb = DEPENDENCIES[name]
    if found.state == "ok":
        return passed(f"a pod can {verb} {found.target}")
    reason, cause = reason.then(_where_to_look(context, name)), ""
    if found.endpoint_answers:
        cause = "; it reaches the Service's endpoint directly"
    elif name != "dns" and _unmasqueraded(view.observed):
        cause, reason = f"; {_NOT_MASQUERADED}", reason.with_remedy(*MASQUERADE_MISSING.pieces)
    if found.peers_succeed:
        message = f"a pod here cannot {verb} {found.target}, though its peers can{cause}"
        return reason.failed(message, target=found.target)
    return reason.warned(f"a pod cannot {verb} {found.target}{cause}", target=found.target)


def _where_to_look(context: Context, name: str) -> str:
    if name == "service":
        return remedies.log_of(context, remedies.KUBE_PROXY)
    if name == "dns":
        return with_kubectl("kubectl get pod -A -l {} -o wide", "k8s-app in (kube-dns,node-local-dns)")
    return on_node("iptables-save -t nat | grep -e MASQUERADE -e SNAT")


def masquerade(context: Context) -> Result:
    """Warns if pod traffic is not masqueraded. It never fails, as some pools are routed on purpose."""
    observed = reporting(context).observed
    if families := _unmasqueraded(observed):
        return MASQUERADE_MISSING.warned(f"over {' and '.join(families)}, {_NOT_MASQUERADED}")
    if any(peer.masqueraded for peer in observed.peers):
        return passed("a pod's packets to other nodes are masqueraded")
    return skipped("no masquerading is seen between these nodes")


def _unmasqueraded(observed: Observed) -> list[str]:
    known = [peer for peer in observed.peers if peer.small == "ok" and peer.masqueraded is not None]
    by_family = {
        family: [peer for peer in known if family_of(peer.target.address) == family] for family in (4, 6)
    }
    return [
        f"IPv{family}"
        for family, peers in by_family.items()
        if not any(peer.masqueraded for peer in peers)
        and sum(peer.peer_masqueraded for peer in peers) * 2 > len(peers)
    ]


def health(context: Context) -> Result:
    """Asks kube-proxy itself, because stale rules go on carrying the canary's packets."""
    reporting(context)
    # /livez is asked first, because /healthz also fails on a node that is being deleted. Before Kubernetes
    # 1.28, kube-proxy has only /healthz.
    reply = _ask(context, "livez")
    if reply.status == 404:
        reply = _ask(context, "healthz")
    if reply.ok or (reply.status == 503 and _NOT_ELIGIBLE.search(reply.body)):
        context.host.remember(*_MEMORY_KEY)
        return passed("kube-proxy says that it is healthy")
    unhealthy = KUBE_PROXY_UNHEALTHY.with_remedy(_READ_LOG, remedies.log_of(context, remedies.KUBE_PROXY))
    if reply.status == 503 and "lastUpdated" in reply.body:
        context.host.remember(*_MEMORY_KEY)
        return unhealthy.failed("kube-proxy says that it has not applied the latest changes to Services")
    if reply.error and _MEMORY_KEY in context.host.memory().seen:
        gone = unhealthy.then(_IF_REMOVED, remedies.drop_annotation(context, MEMORY_ANNOTATION))
        return gone.failed(f"kube-proxy no longer answers on port {_PORT}: {reply.error}")
    return skipped(f"no kube-proxy has been seen on port {_PORT}")


def _ask(context: Context, route: str) -> Reply:
    # It takes kube-proxy a minute to call itself unhealthy, so there is no hurry while all is well.
    usual = min(_USUAL_PAUSE, float(context.settings.timing.resync))
    soon = min(_SHORT_PAUSE, usual)
    # Every answer holds a timestamp and counts as a change, so a known kube-proxy is not asked sooner after a
    # change. A kube-proxy that has not been seen yet may be starting, and is asked sooner.
    pace = Pace(usual, usual, soon) if _MEMORY_KEY in context.host.memory().seen else Pace(soon, usual, usual)
    return context.host.http(
        f"http://{context.fact('loopback')}:{_PORT}/{route}", "", {}, False, context.timeout, pace
    )
