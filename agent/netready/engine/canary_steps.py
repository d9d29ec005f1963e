"""The steps that judge what the canary reports."""

from collections.abc import Iterator
from functools import partial

from netready.engine.step import Step
from netready.names import Condition
from netready.probes import canary_services, connectivity, kube_proxy
from netready.probes.context import Context


def steps(context: Context) -> Iterator[Step]:
    if not context.host.has_canary():
        return
    for family in context.cni.families:
        name = "canary/peers-ipv6" if family == 6 else "canary/peers"
        run = partial(connectivity.peers_reached, context, family)
        yield Step(name, "canary/peers", Condition.CONNECTIVITY, run, family)
    for target in canary_services.DEPENDENCIES:
        name = f"canary/{target}"
        yield Step(name, name, Condition.CONNECTIVITY, partial(canary_services.dependency, context, target))
    name = "canary/masquerade"
    yield Step(name, name, Condition.CONNECTIVITY, partial(canary_services.masquerade, context))
    name = "canary/kube-proxy"
    yield Step(
        name, name, Condition.CONNECTIVITY, partial(kube_proxy.health, context), liveness=True, opaque=True
    )
