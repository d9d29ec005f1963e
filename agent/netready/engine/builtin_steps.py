"""The steps of the Python plugins that the operator has enabled."""

from collections.abc import Iterator
from functools import partial

from netready import names
from netready.engine.step import Step, steps_of
from netready.host.facts import ONCE, Failure, Pace, Pending, Unreadable
from netready.model import Result, unknown
from netready.names import Condition
from netready.probes.cni import attachments
from netready.probes.context import Context
from netready.probes.packets import canary, services, trial


def python_steps(context: Context) -> Iterator[Step]:
    if context.settings.probes.plugins:
        hidden = context.cni.unreadable
        context.host.offer_cni_config(
            Failure(hidden.reason, str(hidden)) if hidden else context.cni.for_vendors
        )
    types = {call.plugin.type for call in context.cni.chain.calls}
    for plugin in dict.fromkeys(context.settings.probes.plugins):
        try:
            declarations = context.host.python_plugin(plugin, ONCE)
        except (Pending, Unreadable):
            # The plugin's probes are not known until it loads. A placeholder makes one condition Unknown, so
            # that the node cannot pass without them.
            yield Step(
                f"{plugin}/load",
                f"{plugin}/load",
                Condition.CNI_PLUGIN,
                partial(_not_loaded, context, plugin),
                placeholder=True,
            )
            continue
        for declared in declarations:
            if declared.plugin_type in (None, *types):
                name = f"{plugin}/{declared.name}"
                run = partial(
                    context.host.python_probe,
                    plugin,
                    declared.name,
                    declared.timeout,
                    Pace.every(declared.interval),
                )
                requires = tuple(
                    other if "/" in other else f"{plugin}/{other}" for other in declared.requires
                )
                yield Step(
                    name,
                    name,
                    declared.condition,
                    run,
                    None,
                    requires,
                    declared.liveness,
                    declared.warn_only,
                    overruled_by=declared.overruled_by,
                    opaque=True,
                    fail_after=declared.fail_after,
                    origin=declared.origin,
                )


def _not_loaded(context: Context, plugin: str) -> Result:
    cause = ""
    try:
        context.host.python_plugin(plugin, ONCE)
    except Unreadable as error:
        cause = str(error)
    remedy = "Install its package in the agent's image, or take it out of probes.plugins."
    return unknown(
        "ProbeNotLoaded", f"the Python plugin {plugin} did not load: {cause}", remedy, plugin=plugin
    )


def network_steps(context: Context) -> Iterator[Step]:
    node = context.host.node()
    for network in context.settings.networks:
        if not network.node_selector.items() <= (node.labels if node else {}).items():
            continue
        owner = f"network.{network.name}"
        for probe in network.probes:
            yield from steps_of(context, owner, probe, condition=network.key)
        written = {probe.name for probe in network.probes}
        for name, check in attachments.CHECKS.items() if network.attachment else ():
            if name not in written:
                requires = () if name == "attachment" else (f"{owner}/attachment",)
                run, of_daemon = partial(check, context, network), name in ("dhcp", "functions")
                yield Step(
                    f"{owner}/{name}",
                    f"{owner}/{name}",
                    network.key,
                    run,
                    None,
                    requires,
                    of_daemon,
                    opaque=name == "dhcp",
                )


def canary_steps(context: Context) -> Iterator[Step]:
    if not context.host.has_canary():
        return
    for family in context.cni.families:
        name = "canary/peers-ipv6" if family == 6 else "canary/peers"
        run = partial(canary.peers_reached, context, family)
        yield Step(name, "canary/peers", Condition.CONNECTIVITY, run, family)
    for target in services.DEPENDENCIES:
        name = f"canary/{target}"
        yield Step(name, name, Condition.CONNECTIVITY, partial(services.dependency, context, target))
    name = "canary/masquerade"
    yield Step(name, name, Condition.CONNECTIVITY, partial(services.masquerade, context))
    name = "canary/kube-proxy"
    yield Step(
        name, name, Condition.CONNECTIVITY, partial(services.health, context), liveness=True, opaque=True
    )


def trial_steps(context: Context) -> Iterator[Step]:
    wanted = []
    if context.host.has_trials():
        wanted += [
            (names.ADDS_PROBE, Condition.CNI_PLUGIN, trial.adds),
            (names.SANDBOX_PROBE, Condition.CNI_PLUGIN, trial.sandbox),
            (names.NEW_POD_PROBE, Condition.CONNECTIVITY, trial.new_pod),
        ]
    if context.host.has_trials() or context.host.has_canary():
        wanted.append(("trial/first-pod", Condition.CNI_PLUGIN, trial.first_pod))
    for name, condition, run in wanted:
        yield Step(name, name, condition, partial(run, context), vouches=name != names.ADDS_PROBE)
