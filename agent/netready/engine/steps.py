"""Turns probes into steps, which are what the engine runs.

Steps come from profiles, from Python plugins, from secondary networks, and from the canary and the trial.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from netready import names
from netready.engine.labelled import LONGEST_FAIL_AFTER, Confined
from netready.engine.matching import first_match
from netready.engine.overruling import overruled_by
from netready.host.facts import ONCE, Failure, Pace, Pending, Unreadable
from netready.model import Family, Origin, OverruledBy, Result, unknown
from netready.names import Condition
from netready.probes import registry
from netready.probes.cni import attachments
from netready.probes.context import Context
from netready.probes.packets import canary, services, trial
from netready.probes.scripts import EXEC_NOT_ALLOWED
from netready.profiles.document import ProbeSpec, full_name
from netready.profiles.values import each


@dataclass(frozen=True)
class Step:
    """A step is one probe, ready to run. A probe that is about address families has one step for each."""

    name: str
    # Other probes and the settings refer to a step by its stem, which is its name without "-ipv6".
    stem: str
    condition: str
    run: Callable[[], Result]
    family: Family | None = None
    requires: tuple[str, ...] = ()
    liveness: bool = False
    warn_only: bool = False
    # If `vouches` is false, a pass of this probe is too little evidence to make its condition True.
    vouches: bool = True
    overruled_by: OverruledBy = "nothing"
    # A step is opaque if what it reads may be secret, so a snapshot holds its result and not its reads.
    opaque: bool = False
    # A placeholder stands in for the probes of a Python plugin that has not loaded.
    placeholder: bool = False
    fail_after: float | None = None
    origin: Origin | None = None
    # `labelled` marks a probe from a labelled ConfigMap, which may not keep a node gated once a trial pod has
    # worked there.
    labelled: bool = False


def names_of(owner: str, probe: ProbeSpec, families: Sequence[Family] = (4, 6)) -> dict[str, Family | None]:
    """Maps the name of each step that a probe has on a node with these families to that step's family."""
    stem = f"{owner}/{probe.name}"
    if not probe.family:
        return {stem: None}
    return {
        stem + ("-ipv6" if family == 6 and probe.family == "each" else ""): family
        for family in families
        if probe.family in ("each", f"IPv{family}")
    }


def steps_of(
    context: Context,
    owner: str,
    probe: ProbeSpec,
    may_exec: bool = True,
    condition: str = "",
    origin: Origin | None = None,
) -> Iterator[Step]:
    stem, kind = f"{owner}/{probe.name}", registry.kind_of(probe)
    labelled = isinstance(context, Confined)
    fail_after = None if probe.fail_after is None else float(probe.fail_after)
    if labelled and fail_after:
        fail_after = min(fail_after, LONGEST_FAIL_AFTER)
    for name, family in names_of(owner, probe, context.cni.families).items():
        own = replace(context, probe=probe, family=family or context.family)
        when = first_match(own, probe.when) if probe.when else own
        if not when:
            continue
        # A probe is left out if a read for its `unless` fails, because a missed fault does less harm than a
        # false taint. If the read hangs instead, the probe stays and its result is unknown.
        unless = first_match(replace(own, undecided=None), probe.unless, in_doubt=True)
        if unless and not unless.undecided:
            continue
        own = replace(own, undecided=(unless or when).undecided)
        refused = kind.runs_program and not may_exec
        yield Step(
            name=name,
            stem=stem,
            condition=condition or f"{names.PREFIX}{probe.condition}",
            run=_exec_refused if refused else partial(registry.run, own, probe),
            family=family,
            requires=tuple(full_name(owner, other) for other in each(probe.requires)),
            liveness=kind.liveness if probe.liveness is None else probe.liveness,
            warn_only=probe.severity == "warn",
            vouches=probe.vouches,
            # A trial pod joins no secondary network, so its success says nothing about such a network.
            overruled_by="nothing" if condition else overruled_by(probe, labelled),
            opaque=kind.slow,
            fail_after=fail_after,
            origin=origin,
            labelled=labelled,
        )


def _exec_refused() -> Result:
    return EXEC_NOT_ALLOWED.unknown("an exec probe from a directory on the host was not run")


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
            # A Python plugin's probes are not known until it loads. Meanwhile a placeholder keeps
            # CNIPluginReady Unknown, so that the node cannot pass without them.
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
                yield Step(
                    name,
                    name,
                    declared.condition,
                    run,
                    requires=tuple(full_name(plugin, other) for other in declared.requires),
                    liveness=declared.liveness,
                    warn_only=declared.warn_only,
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
                yield Step(
                    f"{owner}/{name}",
                    f"{owner}/{name}",
                    network.key,
                    partial(check, context, network),
                    requires=() if name == "attachment" else (f"{owner}/attachment",),
                    liveness=name in ("dhcp", "functions"),
                    opaque=name == "dhcp",
                )


_CANARY_PEERS, _MASQUERADE, _KUBE_PROXY = "canary/peers", "canary/masquerade", "canary/kube-proxy"
_CANARY_NODE, _FIRST_POD = "canary/node", "trial/first-pod"
# No profile lists the canary's and the trial's probes, so `netready validate` takes their names from here.
POD_PROBES = (
    *(_CANARY_NODE, _CANARY_PEERS, f"{_CANARY_PEERS}-ipv6", _MASQUERADE, _KUBE_PROXY),
    *(f"canary/{target}" for target in services.DEPENDENCIES),
    *(names.ADDS_PROBE, names.SANDBOX_PROBE, names.NEW_POD_PROBE, _FIRST_POD),
)


def canary_steps(context: Context) -> Iterator[Step]:
    if not context.host.has_canary():
        return

    def step(name: str, probe: Callable[..., Result], *arguments: object) -> Step:
        run = partial(probe, context, name, *arguments)
        return Step(name, name.removesuffix("-ipv6"), Condition.CONNECTIVITY, run, overruled_by="pod")

    yield step(_CANARY_NODE, canary.reached_by_node)
    for family in context.cni.families:
        name = f"{_CANARY_PEERS}-ipv6" if family == 6 else _CANARY_PEERS
        yield replace(step(name, canary.peers_reached, family), family=family)
    for check in services.DEPENDENCIES:
        yield step(f"canary/{check}", services.dependency, check)
    yield Step(_MASQUERADE, _MASQUERADE, Condition.CONNECTIVITY, partial(services.masquerade, context))


def kube_proxy_steps(context: Context) -> Iterator[Step]:
    """Yields the probe of kube-proxy's health if the agent has a canary, and always on Windows."""
    if context.host.has_canary() or not context.host.conventions().runs_linux_pods:
        run = partial(services.health, context, _KUBE_PROXY)
        yield Step(
            _KUBE_PROXY,
            _KUBE_PROXY,
            Condition.CONNECTIVITY,
            run,
            vouches=False,
            overruled_by="pod",
            opaque=True,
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
        wanted.append((_FIRST_POD, Condition.CNI_PLUGIN, trial.first_pod))
    for name, condition, run in wanted:
        yield Step(name, name, condition, partial(run, context), vouches=name != names.ADDS_PROBE)
