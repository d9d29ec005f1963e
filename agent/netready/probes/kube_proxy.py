"""Asks kube-proxy, where there is one, whether it keeps its rules up to date.

Old rules go on carrying the canary's packets, so those cannot show that it has stopped.
"""

import re

from netready.host.facts import Pace, Reply
from netready.host.memory import Subject
from netready.model import Reason, Result, passed, skipped
from netready.names import MEMORY_ANNOTATION
from netready.probes import cures
from netready.probes.canary_view import reporting
from netready.probes.context import Context

_PORT = 10256
_USUAL_PAUSE, _SHORT_PAUSE = 30.0, 5.0
_SEEN = (Subject.KUBE_PROXY, "")
_READ_LOG = "Read the log of kube-proxy on this node."
_FORGET = f"If it was removed on purpose, remove the Node's annotation {MEMORY_ANNOTATION}."
_NOT_ELIGIBLE = re.compile(r'"nodeEligible":\s*false')

KUBE_PROXY_UNHEALTHY = Reason(
    "KubeProxyUnhealthy",
    "kube-proxy says that its rules are out of date, or its health port once answered and now does not. "
    "Before you remove kube-proxy, put canary/kube-proxy in probes.disable.",
    f"{_READ_LOG} {_FORGET}",
)


def health(context: Context) -> Result:
    reporting(context)
    # /healthz also fails on a node that is being deleted, but before Kubernetes 1.28 there is no other.
    reply = _ask(context, "livez")
    if reply.status == 404:
        reply = _ask(context, "healthz")
    if reply.ok or (reply.status == 503 and _NOT_ELIGIBLE.search(reply.body)):
        context.host.remember(*_SEEN)
        return passed("kube-proxy says that it is healthy")
    if reply.status == 503 and "lastUpdated" in reply.body:
        context.host.remember(*_SEEN)
        return KUBE_PROXY_UNHEALTHY.with_remedy(_READ_LOG, cures.log_of(context, cures.KUBE_PROXY)).failed(
            "kube-proxy says that it has not applied the latest changes to Services"
        )
    if reply.error and _SEEN in context.host.memory().seen:
        return _gone(context).failed(f"kube-proxy no longer answers on port {_PORT}: {reply.error}")
    return skipped(f"no kube-proxy has been seen on port {_PORT}")


def _gone(context: Context) -> Reason:
    log, forget = cures.log_of(context, cures.KUBE_PROXY), cures.drop_annotation(context, MEMORY_ANNOTATION)
    return KUBE_PROXY_UNHEALTHY.with_remedy(_READ_LOG, log, _FORGET, forget)


def _ask(context: Context, route: str) -> Reply:
    # It takes kube-proxy a minute to call itself unhealthy, so there is no hurry while all is well.
    usual = min(_USUAL_PAUSE, float(context.settings.timing.resync))
    soon = min(_SHORT_PAUSE, usual)
    # Each answer holds the time and so counts as a change. A kube-proxy not yet seen may be starting.
    pace = Pace(usual, usual, soon) if _SEEN in context.host.memory().seen else Pace(soon, usual, usual)
    return context.host.http(
        f"http://{context.fact('loopback')}:{_PORT}/{route}", "", {}, False, context.timeout, pace
    )
