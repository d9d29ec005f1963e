"""The steps of the Python plugins that the operator has enabled."""

from collections.abc import Iterator
from functools import partial

from netready.engine.step import Step
from netready.host.facts import ONCE, Failure, Pace, Pending, Unreadable
from netready.model import Result, unknown
from netready.names import Condition
from netready.probes.context import Context


def steps(context: Context) -> Iterator[Step]:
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
            # Its probes are not known, so make one condition Unknown: the node must not pass without them.
            yield Step(
                f"{plugin}/load",
                f"{plugin}/load",
                Condition.CNI_PLUGIN,
                partial(_not_loaded, context, plugin),
                placeholder=True,
            )
            continue
        for one in declarations:
            if one.plugin_type in (None, *types):
                name = f"{plugin}/{one.name}"
                run = partial(
                    context.host.python_probe, plugin, one.name, one.timeout, Pace.every(one.interval)
                )
                requires = tuple(other if "/" in other else f"{plugin}/{other}" for other in one.requires)
                yield Step(
                    name,
                    name,
                    one.condition,
                    run,
                    None,
                    requires,
                    one.liveness,
                    one.warn_only,
                    overruled_by=one.overruled_by,
                    opaque=True,
                    fail_after=one.fail_after,
                    origin=one.origin,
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
