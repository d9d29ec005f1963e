"""Which probes apply to this node, given its config, the profiles and the operator's settings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial

from netready import names, yamlfile
from netready.config import Settings
from netready.host.view import AgentHost
from netready.model import CniSummary, Family, Problem, Result, unknown
from netready.probes import dispatch
from netready.probes.catalog import BASE, Offer
from netready.probes.context import Context
from netready.probes.matching import first_match
from netready.probes.site import Site, survey
from netready.profile import Probe, Profile, each
from netready.text import printable


@dataclass(frozen=True)
class Step:
    """One probe, for one address family if it is about one."""

    name: str
    # The name without its family's suffix, by which others refer to it.
    stem: str
    condition: str
    run: Callable[[], Result]
    family: Family | None = None
    requires: tuple[str, ...] = ()
    liveness: bool = False
    warn_only: bool = False


@dataclass
class Plan:
    steps: list[Step]
    cni: CniSummary
    families: tuple[Family, ...]
    problems: list[Problem] = field(default_factory=list)


# Adds steps that no profile gives: Python probes, secondary networks, the canary.
StepSource = Callable[[Context], Iterable[Step]]


def make_plan(host: AgentHost, settings: Settings, offer: Offer, sources: Sequence[StepSource]) -> Plan:
    site = survey(host, settings)
    context = Context(host, settings, site, site.families[0])
    problems = list(offer.problems)
    applied = list(_applicable(context, offer, problems))
    context = replace(context, profiles=tuple((profile, about.call) for profile, about in applied))
    steps = [
        step
        for profile, about in applied
        for probe in profile.probes
        for step in steps_of(context.about(about.call), profile.name, probe, id(probe) in offer.from_host)
    ]
    steps += [step for source in sources for step in source(context)]
    disable = [*settings.probes.disable, *(name for profile, _ in applied for name in profile.disable)]
    warn_only = [*settings.probes.warn_only, *(name for profile, _ in applied for name in profile.warn_only)]
    steps = [
        replace(step, warn_only=True) if _named(step, warn_only) else step
        for step in steps
        if not _named(step, disable)
    ]
    return Plan(steps, _summary(site, [profile for profile, _ in applied]), site.families, problems)


def steps_of(
    context: Context, owner: str, probe: Probe, from_host: bool = False, condition: str = ""
) -> Iterator[Step]:
    stem = f"{owner}/{probe.name}"
    families: Sequence[Family | None] = (None,)
    if probe.family:
        families = [family for family in context.site.families if probe.family in ("each", f"IPv{family}")]
    for family in families:
        own = replace(context, probe=probe, family=family or context.family)
        if (probe.when and not first_match(own, probe.when)) or first_match(own, probe.unless):
            continue
        refused = probe.exec and from_host and not context.settings.probes.allow_host_exec
        yield Step(
            name=stem + ("-ipv6" if family == 6 and probe.family == "each" else ""),
            stem=stem,
            condition=condition or f"{names.PREFIX}{probe.condition}",
            run=_host_exec_refused if refused else partial(dispatch.run, own, probe),
            family=family,
            requires=tuple(name if "/" in name else f"{owner}/{name}" for name in each(probe.requires)),
            liveness=bool(probe.socket or probe.http) if probe.liveness is None else probe.liveness,
            warn_only=probe.severity == "warn",
        )


def _host_exec_refused() -> Result:
    return unknown(
        "ExecNotAllowed",
        "an exec probe from a directory on the host was not run",
        "Set probes.allowHostExec if you trust whatever can write there, or disable the probe.",
    )


def _applicable(context: Context, offer: Offer, problems: list[Problem]) -> Iterator[tuple[Profile, Context]]:
    chosen = context.settings.cni.profiles
    for name in () if chosen == "auto" else chosen:
        if name not in offer.profiles:
            hint = yamlfile.suggestion(name, offer.profiles)
            problems.append(
                Problem("cni.profiles", printable(f"cni.profiles: no profile named {name}; {hint}"))
            )
    for profile in offer.profiles.values():
        matched = first_match(context, profile.match) if profile.match else context
        if chosen != "auto" and profile.match:
            matched = (matched or context) if profile.name in chosen else None
        if matched:
            yield profile, matched


def _named(step: Step, patterns: Sequence[str]) -> bool:
    names = (step.name, step.stem, step.stem.partition("/")[0])
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


def _summary(site: Site, profiles: list[Profile]) -> CniSummary:
    network, runtime, rejected = site.selection.network, site.runtime, site.selection.rejected
    file = network.file if network else rejected[0].file if rejected else None
    return CniSummary(
        config_file=file and printable(file),
        profiles=tuple(profile.name for profile in profiles if profile.name != BASE),
        runtime=printable(runtime.name) if runtime else "",
        runtime_version=printable(runtime.version) if runtime else "",
        network=printable(network.name) if network else None,
        plugins=tuple(printable(call.plugin.type) for call in site.chain.calls),
        shadowed=tuple(map(printable, site.selection.shadowed)),
        conf_dir=printable(runtime.conf_dir) if runtime else "",
        bin_dirs=tuple(map(printable, runtime.bin_dirs)) if runtime else (),
    )
