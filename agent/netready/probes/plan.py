"""Which probes apply to this node, given its config, the profiles and the operator's settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from netready import yamlfile
from netready.config import Settings
from netready.host.view import AgentHost
from netready.model import CniSummary, Family, Problem
from netready.probes import connectivity, python, secondary
from netready.probes.catalog import BASE, Offer, is_stand_in
from netready.probes.context import Context
from netready.probes.matching import first_match
from netready.probes.site import Site, survey
from netready.probes.step import Step, steps_of
from netready.profile.document import Profile
from netready.text import printable


@dataclass
class Plan:
    steps: list[Step]
    cni: CniSummary
    families: tuple[Family, ...]
    problems: list[Problem] = field(default_factory=list)


def make_plan(host: AgentHost, settings: Settings, offer: Offer) -> Plan:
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
    steps += [*python.steps(context), *connectivity.steps(context), *secondary.steps(context)]
    disable = [*settings.probes.disable, *(name for profile, _ in applied for name in profile.disable)]
    warn_only = [*settings.probes.warn_only, *(name for profile, _ in applied for name in profile.warn_only)]
    steps = [
        replace(step, warn_only=True) if _named(step, warn_only) else step
        for step in steps
        if not _named(step, disable)
    ]
    return Plan(steps, _summary(site, [profile for profile, _ in applied]), site.families, problems)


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
        profiles=tuple(
            profile.name for profile in profiles if profile.name != BASE and not is_stand_in(profile)
        ),
        runtime=printable(runtime.name) if runtime else "",
        runtime_version=printable(runtime.version) if runtime else "",
        network=printable(network.name) if network else None,
        plugins=tuple(printable(call.plugin.type) for call in site.chain.calls),
        shadowed=tuple(map(printable, site.selection.shadowed)),
        conf_dir=printable(runtime.conf_dir) if runtime else "",
        bin_dirs=tuple(map(printable, runtime.bin_dirs)) if runtime else (),
    )
