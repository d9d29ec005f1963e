"""Judges what pods need besides their peers: a Service, DNS, an external server, masquerading, kube-proxy."""

import re

from netready.host.facts import Pace, Reply
from netready.host.memory import Subject
from netready.model import NO_EVIDENCE, Reason, Result, passed, restart_pod, skipped
from netready.names import MEMORY_ANNOTATION, Condition
from netready.probes import remedies
from netready.probes.context import Context
from netready.probes.packets.judging import CANARY_SILENT, failure, reporting, undecided
from netready.proof.surveys import Check, Survey
from netready.util.commands import on_node, with_kubectl

# Warnings about a Service, DNS or the external server start no trial, because an outage of the target makes
# every node warn.
SERVICE_UNREACHABLE = Reason(
    "ServiceUnreachable",
    "The canary cannot connect to a Service. It only warns unless the same check works on other nodes.",
    "Restart kube-proxy on this node, or what replaces it.",
    only_a_risk=True,
)
DNS_FAILING = Reason(
    "DNSFailing",
    "The canary cannot resolve a name through cluster DNS. It only warns unless the same check works on "
    "other nodes.",
    "Check any DNS cache on this node, such as NodeLocal DNSCache, and then the cluster's DNS pods.",
    only_a_risk=True,
)
EXTERNAL_UNREACHABLE = Reason(
    "ExternalUnreachable",
    "The canary cannot connect to the server in the chart's canary.external. It only warns unless the same "
    "check works on other nodes.",
    "Look for a firewall on the way out, and at this node's masquerade rules.",
    only_a_risk=True,
)
MASQUERADE_MISSING = Reason(
    "MasqueradeMissing",
    "Warning: the node reaches the API server's own address, and its pods reach other pods but not "
    "that address. Their packets probably leave the pod network with their own address.",
    restart_pod("Restart {pod}, or whatever writes its masquerade rules."),
    only_a_risk=True,
)

DEPENDENCIES: dict[Check, tuple[Reason, str]] = {
    "service": (SERVICE_UNREACHABLE, "connect to"),
    "dns": (DNS_FAILING, "resolve"),
    "external": (EXTERNAL_UNREACHABLE, "connect to"),
}
_NOT_MASQUERADED = (
    "the node reaches the API server and its pods do not, so their packets may lack masquerading"
)
_PEERS_FIRST = "The likely cause is that this node's pods do not reach other nodes' pods. Repair that first."
_PORT = 10256
_USUAL_PAUSE, _SHORT_PAUSE = 10.0, 5.0
_MEMORY_KEY = (Subject.KUBE_PROXY, "")
_READ_LOG = "Read the log of kube-proxy on this node, and restart it."
_IF_REMOVED = f"If it was removed on purpose, remove the Node's annotation {MEMORY_ANNOTATION}."
_NOT_ELIGIBLE = re.compile(r'"nodeEligible":\s*false')

KUBE_PROXY_UNHEALTHY = Reason(
    "KubeProxyUnhealthy",
    "kube-proxy says that its rules are out of date. The node is gated only if a Service with a new "
    "endpoint fails too, or if it has no trials. If kube-proxy's health port merely stops answering, that "
    "only warns, and starts a trial.",
    f"{_READ_LOG} {_IF_REMOVED}",
)


def dependency(context: Context, probe: str, check: Check) -> Result:
    view = reporting(context, probe, check)
    found = view.survey.checks.get(check)
    if view.survey.works("from-node") is False:
        return undecided("the node cannot ask its canary")
    if found is None:
        return skipped("the canary has no address or name to try for this check")
    if found.works is None:
        return undecided(f"the canary is still trying {found.target}")
    reason, verb = DEPENDENCIES[check]
    if found.works:
        return passed(f"a pod can {verb} {found.target}")
    reason, is_charged = reason.then(_where_to_look(context, check)), bool(view.blame.charge(check))
    message = f"a pod here cannot {verb} {found.target}" + ", though its peers can" * is_charged
    if found.endpoint_answers:
        message += "; it reaches the Service's endpoint directly, so this node's proxy rules are at fault"
    elif check != "dns" and _lacks_masquerading(view.survey):
        message, reason = f"{message}; {_NOT_MASQUERADED}", reason.with_remedy(*MASQUERADE_MISSING.pieces)
    elif view.survey.works("out") is False:
        reason = reason.with_remedy(_PEERS_FIRST)
    warning = reason.warned(message, target=found.target)
    published = context.host.published(Condition.CONNECTIVITY)
    # A Service or server that is down for the whole cluster must not prolong a taint that was added for
    # another fault.
    if (
        not is_charged
        and published
        and published.reason not in (reason.code, NO_EVIDENCE, CANARY_SILENT.code)
    ):
        return warning
    return failure(context, probe, check, warning, is_charged)


def _where_to_look(context: Context, check: Check) -> str:
    if check == "service":
        return remedies.restart(context, remedies.KUBE_PROXY)
    if check == "dns":
        return with_kubectl("kubectl get pod -A -l {} -o wide", "k8s-app in (kube-dns,node-local-dns)")
    return on_node("iptables-save -t nat | grep -e MASQUERADE -e SNAT")


def masquerade(context: Context) -> Result:
    """Warns if pods seem to lack masquerading. It never fails, as the Service's probe does that."""
    if _lacks_masquerading(context.host.canary().survey):
        return MASQUERADE_MISSING.warned(_NOT_MASQUERADED)
    return skipped("there is no sign that pods' packets leave the pod network without being masqueraded")


def _lacks_masquerading(survey: Survey) -> bool:
    service = survey.checks.get("service")
    return bool(service and service.only_the_node_gets_there and survey.works("out") is not False)


def health(context: Context, probe: str) -> Result:
    """Asks kube-proxy itself, because stale rules go on carrying the canary's packets."""
    # /livez is asked first, because /healthz also fails on a node that is being deleted. Before Kubernetes
    # 1.28, kube-proxy has only /healthz.
    reply = _ask(context, "livez")
    is_kube_proxy = reply.status != 404
    if not is_kube_proxy:
        reply = _ask(context, "healthz")
    if reply.ok or (reply.status == 503 and _NOT_ELIGIBLE.search(reply.body)):
        context.host.remember(*_MEMORY_KEY)
        return passed("kube-proxy says that it is healthy")
    unhealthy = KUBE_PROXY_UNHEALTHY.with_remedy(_READ_LOG)
    if context.host.conventions().runs_linux_pods:
        unhealthy = unhealthy.then(remedies.log_of(context, remedies.KUBE_PROXY))
    if reply.status == 503 and "lastUpdated" in reply.body:
        context.host.remember(*_MEMORY_KEY)
        found = unhealthy.warned("kube-proxy says that it has not applied the latest changes to Services")
        # Cilium and OVN-Kubernetes serve /healthz on this port too, and can say 503 while Services work.
        if not is_kube_proxy or context.host.trial().new_pod_excused:
            return found
        is_charged = bool(context.host.canary().blame.charge("new-service", trial=True))
        return failure(
            context, probe, "new-service", found, is_charged or not context.host.has_trials(), True
        )
    if reply.error and _MEMORY_KEY in context.host.memory().seen:
        gone = unhealthy.then(_IF_REMOVED, remedies.drop_annotation(context, MEMORY_ANNOTATION))
        return gone.warned(f"kube-proxy no longer answers on port {_PORT}: {reply.error}")
    return skipped(f"no kube-proxy has been seen on port {_PORT}")


def _ask(context: Context, route: str) -> Reply:
    usual = min(_USUAL_PAUSE, float(context.settings.timing.resync))
    soon = min(_SHORT_PAUSE, usual)
    # A read is usually repeated sooner after its answer changes, but every answer of kube-proxy has a new
    # timestamp. So only a kube-proxy that has never answered, and may be starting, is polled faster.
    pace = Pace(usual, usual, soon) if _MEMORY_KEY in context.host.memory().seen else Pace(soon, usual, usual)
    return context.host.http(
        f"http://{context.fact('loopback')}:{_PORT}/{route}", "", {}, False, context.timeout, pace
    )
