"""Decides which probes apply to this node, from its CNI config, the profiles and the operator's settings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial

from netready.cni.setup import CniSetup, read_setup
from netready.engine.catalog import BASE, DropIn, ProfileSet
from netready.engine.labelled import Confined
from netready.engine.matching import first_match
from netready.engine.stand_ins import doubted, is_stand_in, may_have_had
from netready.engine.steps import (
    Step,
    canary_steps,
    kube_proxy_steps,
    network_steps,
    python_steps,
    steps_of,
    trial_steps,
)
from netready.host.view import AgentHost
from netready.model import CniSummary, Family, Problem
from netready.probes.context import Context
from netready.profiles.document import Match, ProbeSpec, Profile
from netready.profiles.settings import Settings
from netready.profiles.values import each
from netready.util import yamlfile
from netready.util.text import printable


@dataclass
class Plan:
    steps: list[Step]
    cni: CniSummary
    families: tuple[Family, ...]
    problems: list[Problem]
    # `unloaded` holds the name prefixes of probes that may be missing from the plan, because a profile, a
    # Python plugin or the CNI config did not load.
    unloaded: tuple[str, ...]
    disabled: frozenset[str]
    context: Context


def make_plan(host: AgentHost, settings: Settings, available: ProfileSet, drop_ins: Sequence[DropIn]) -> Plan:
    cni = read_setup(host, settings)
    context = Context(host, settings, cni, cni.families[0], known_profiles=tuple(available.profiles.values()))
    problems = list(available.problems)
    refusals: dict[str, set[str]] = defaultdict(set)
    applied = list(_applicable(context, available, problems, refusals))
    context = replace(context, profiles=tuple((profile, about.call) for profile, about in applied))
    # A probe keeps the version and docs link of the file that defines it, even when it ends up in another
    # profile through `extends` or `include`.
    origins = {id(probe): d.profile.origin for d in drop_ins if d.profile for probe in d.profile.probes}
    steps: list[Step] = []
    for profile, about in applied:
        about = replace(about, profiles=context.profiles)
        for probe in profile.probes:
            own = _context_for([probe], about, available, refusals[profile.name])
            may_exec = id(probe) not in available.from_host or settings.probes.allow_host_exec
            steps += steps_of(
                own, profile.name, probe, may_exec, origin=origins.get(id(probe)) or profile.origin
            )
    problems += [
        Problem(name, printable(f"profile {name}: {cause}"))
        for name, causes in refusals.items()
        for cause in sorted(causes)[:1]
    ]
    for source in (python_steps, canary_steps, kube_proxy_steps, trial_steps, network_steps):
        steps += source(context)
    steps = _with_unique_names(steps, problems)

    disable = [*settings.probes.disable, *(name for profile, _ in applied for name in profile.disable)]
    warn_only = [*settings.probes.warn_only]
    for profile, _ in applied:
        if is_stand_in(profile):
            steps = [
                replace(s, run=partial(doubted, s.run)) if is_named(s.name, s.stem, profile.warn_only) else s
                for s in steps
            ]
        else:
            warn_only += profile.warn_only
    disabled = frozenset(step.name for step in steps if is_named(step.name, step.stem, disable))
    steps = [
        replace(step, warn_only=True) if is_named(step.name, step.stem, warn_only) else step
        for step in steps
        if step.name not in disabled
    ]
    unloaded = [step.name.removesuffix("load") for step in steps if step.placeholder]
    unloaded += [start for profile, _ in applied if is_stand_in(profile) for start in may_have_had(profile)]
    unloaded += [f"{name}/" for name in available.unloaded]
    if not cni.selection.network:
        unloaded.append("")
    return Plan(
        steps,
        _summary(cni, [profile for profile, _ in applied]),
        cni.families,
        problems,
        tuple(unloaded),
        disabled,
        context,
    )


def _context_for(
    parts: Sequence[ProbeSpec | Match], context: Context, available: ProfileSet, refusals: set[str]
) -> Context:
    is_labelled = not available.labelled.isdisjoint(map(id, parts))
    return Confined(**vars(context), refusals=refusals) if is_labelled else context


def _with_unique_names(steps: list[Step], problems: list[Problem]) -> list[Step]:
    """Renames steps whose names collide.

    Results are kept by name, so only one of two steps with the same name would run. For example, a probe
    `tun` with `family: each` has a step `tun-ipv6`, which collides with a probe of that name. The probe that
    is written with the name keeps it, and the other step gets a suffix such as #2.
    """
    taken: set[str] = set()
    renamed = {}
    for step in sorted(steps, key=lambda step: (step.labelled, step.name != step.stem)):
        name, number = step.name, 1
        while name in taken:
            number += 1
            name = f"{step.name}#{number}"
        taken.add(name)
        if name != step.name:
            renamed[id(step)] = replace(step, name=name)
            message = f"two probes are named {step.name}; both run, and one is reported as {name}"
            problems.append(Problem(printable(step.stem), printable(message)))
    return [renamed.get(id(step), step) for step in steps]


def _applicable(
    context: Context, available: ProfileSet, problems: list[Problem], refusals: dict[str, set[str]]
) -> Iterator[tuple[Profile, Context]]:
    chosen = context.settings.cni.profiles
    for name in () if chosen == "auto" else chosen:
        if name not in available.profiles:
            hint = yamlfile.suggestion(name, available.profiles)
            problems.append(
                Problem("cni.profiles", printable(f"cni.profiles: no profile named {name}; {hint}"))
            )
    for profile in available.profiles.values():
        matches = (*each(profile.match), *each(profile.unless))
        own = _context_for(matches, context, available, refusals[profile.name])
        matched = first_match(own, profile.match) if profile.match else own
        if matched and first_match(matched, profile.unless, in_doubt=True):
            matched = None
        if chosen != "auto" and profile.match and not is_stand_in(profile):
            matched = (matched or context) if profile.name in chosen else None
        if matched:
            yield profile, replace(context, call=matched.call, undecided=matched.undecided)


def is_named(name: str, stem: str, patterns: Sequence[str]) -> bool:
    names = (name, stem, stem.partition("/")[0])
    return any(fnmatchcase(candidate, pattern) for pattern in patterns for candidate in names)


def _summary(cni: CniSetup, profiles: list[Profile]) -> CniSummary:
    network, runtime, rejected = cni.selection.network, cni.runtime, cni.selection.rejected
    file = network.file if network else rejected[0].file if rejected else None
    return CniSummary(
        config_file=file and printable(file),
        profiles=tuple(
            profile.name for profile in profiles if profile.name != BASE and not is_stand_in(profile)
        ),
        runtime=printable(runtime.name) if runtime else "",
        runtime_version=printable(runtime.version) if runtime else "",
        network=printable(network.name) if network else None,
        plugins=tuple(printable(call.plugin.type) for call in cni.chain.calls),
        shadowed=tuple(map(printable, cni.selection.shadowed)),
        conf_dir=printable(runtime.conf_dir) if runtime else "",
        bin_dirs=tuple(map(printable, runtime.bin_dirs)) if runtime else (),
    )
