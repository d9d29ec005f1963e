"""Gathers all profiles: the built-in ones, and the drop-in files that extend or replace them."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice
from pathlib import Path

from msgspec.structs import force_setattr

from netready.engine import formats, labelled
from netready.engine.stand_ins import ANY_PROBES, could_be_a_profile, is_stand_in, name_in, stand_in
from netready.host import config_maps
from netready.host.config_maps import is_profile_name
from netready.host.facts import NOT_MOUNTED, READ_HUNG, Unreadable
from netready.host.view import AgentHost
from netready.model import Problem
from netready.probes.registry import flaws_of
from netready.profiles.document import (
    MAX_PROBES,
    ProbeSpec,
    Profile,
    circle_in,
    describe_circle,
    flaws_in,
    full_name,
)
from netready.profiles.values import each
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import printable

BASE = "node"
HOST_DIRS = ("/etc/netready/profiles.d", "/run/netready/profiles.d")
MAX_DROP_INS = 32
_MAX_PROBLEMS = 5
_LABELLED = "labelled ConfigMaps"


@dataclass(frozen=True)
class DropIn:
    """A DropIn is a profile that an operator or a vendor supplies, in a file or a labelled ConfigMap."""

    source: str
    on_host: bool
    # If the file is broken, `profile` is its last version that loaded. Failing that, it is a stand-in that
    # keeps the profile's conditions Unknown, or None.
    profile: Profile | None
    error: str = ""
    # If a labelled ConfigMap's profile does not load, `presumed_name` is the name on its `name:` line.
    presumed_name: str = ""

    @property
    def labelled(self) -> bool:
        return self.source.startswith(config_maps.SOURCE)


@dataclass(frozen=True)
class ProfileSet:
    profiles: dict[str, Profile]
    # `from_host` has the id() of each probe from a profile directory on the host. Those probes may run
    # commands only if probes.allowHostExec is set.
    from_host: frozenset[int]
    problems: tuple[Problem, ...]
    # `labelled` has the id() of each probe and match from a labelled ConfigMap, whose reads are restricted.
    labelled: frozenset[int] = frozenset()
    # `unloaded` names the profiles in labelled ConfigMaps that do not load. Their probes' last findings stand
    # until the profiles load again, so that breaking a profile lifts no taint.
    unloaded: tuple[str, ...] = ()


@cache
def built_in(folder: str = "") -> dict[str, Profile]:
    paths = sorted((Path(__file__).parent.parent / "profiles/builtin" / folder).glob("*.yaml"))
    profiles = [yamlfile.load_shipped(path, formats.ProfileFormat) for path in paths]
    return {profile.name: profile for profile in sorted(profiles, key=lambda profile: profile.name != BASE)}


class Catalog:
    def __init__(self, probe_dirs: Sequence[str] = (), fixed: Sequence[DropIn] | None = None) -> None:
        """A replay of a snapshot passes its profiles as `fixed`. No directory or ConfigMap is then read."""
        self._fixed = fixed
        self._probe_dirs = [os.path.abspath(path) for path in probe_dirs]
        self.drop_ins: list[DropIn] = []

    def profiles(self, host: AgentHost) -> ProfileSet:
        # Vendors' and operators' profiles name Linux's links and files. They would fail a healthy Windows
        # node, so Windows gets only its built-in profiles.
        if folder := host.conventions().folder:
            unused = (
                Problem(path, f"{path}: profiles apply only to Linux nodes") for path in self._probe_dirs
            )
            return ProfileSet(built_in(folder), frozenset(), tuple(unused))
        self.drop_ins = host.derive(
            "drop-ins", lambda: self._read_all(host) if self._fixed is None else list(self._fixed)
        )
        return assemble(self.drop_ins)

    def _read_all(self, host: AgentHost) -> list[DropIn]:
        """Reads all drop-ins. Of two with one name the later wins, so the operator's own come last."""
        on_host = [drop_in for path in HOST_DIRS for drop_in in self._in_directory(host, path, on_host=True)]
        mounted = [
            drop_in for path in self._probe_dirs for drop_in in self._in_directory(host, path, on_host=False)
        ]
        return [*on_host, *self._in_config_maps(host, [*on_host, *mounted]), *mounted]

    def _in_directory(self, host: AgentHost, directory: str, on_host: bool) -> Iterator[DropIn]:
        try:
            listed = (host.listing if on_host else host.own_listing)(directory) or ()
        except Unreadable as error:
            if error.reason != NOT_MOUNTED:
                kept = [old for old in self.drop_ins if posixpath.dirname(old.source) == directory]
                instead = None if kept else stand_in(directory, _presumed_text(error))
                yield from (*kept, DropIn(directory, on_host, instead, f"{directory}: {error}"))
            return
        names = list(filter(is_profile_name, listed))
        for name in names[:MAX_DROP_INS]:
            path = posixpath.join(directory, name)
            try:
                text = (host.text if on_host else host.own_text)(path)
            except Unreadable as error:
                yield self._broken(path, on_host, _presumed_text(error), str(error))
            else:
                if text is not None:
                    yield self._loaded(path, on_host, text)
        if len(names) > MAX_DROP_INS:
            message = f"{directory}: more than {MAX_DROP_INS} profiles; {names[MAX_DROP_INS]} on are ignored"
            yield DropIn(directory, on_host, None, message)

    def _in_config_maps(self, host: AgentHost, others: Sequence[DropIn]) -> Iterator[DropIn]:
        found, admission = host.labelled_profiles(), _admission(others)
        for file in found.files:
            if any(_is_mounted_copy(host, file, other) for other in others):
                continue
            drop_in = _admitted(from_config_map(file), admission)
            if not drop_in.profile and (last_good := self._last_good(file.source, on_host=False)):
                drop_in = _admitted(replace(drop_in, profile=last_good), admission)
            yield drop_in
        if found.state != "whole":
            # A starting node must not pass before the labelled ConfigMaps have been read, as they may hold
            # probes. Until then, a stand-in profile keeps a condition Unknown.
            yield DropIn(_LABELLED, False, stand_in(_LABELLED, ANY_PROBES if found.state == "unread" else ""))
        yield from (DropIn(_LABELLED, False, None, error) for error in found.errors)

    def _loaded(self, source: str, on_host: bool, text: str) -> DropIn:
        try:
            data = text.encode(errors="surrogateescape")
            return DropIn(source, on_host, yamlfile.load(data, formats.ProfileFormat, source))
        except UserError as error:
            return self._broken(source, on_host, text, str(error))

    def _broken(self, source: str, on_host: bool, text: str, error: str) -> DropIn:
        instead = stand_in(posixpath.basename(source), text) if could_be_a_profile(text) else None
        return DropIn(source, on_host, self._last_good(source, on_host) or instead, error)

    def _last_good(self, source: str, on_host: bool) -> Profile | None:
        earlier = (old.profile for old in self.drop_ins if (old.source, old.on_host) == (source, on_host))
        return next((profile for profile in earlier if not is_stand_in(profile)), None)


def from_config_map(file: config_maps.ProfileFile) -> DropIn:
    """Loads a profile from a labelled ConfigMap.

    A broken file gets a stand-in that makes conditions Unknown, but a broken ConfigMap does not. That could
    keep new nodes gated or hide other probes' failures, which whoever can label a ConfigMap must not be able
    to do.
    """
    if file.text is None:
        return DropIn(file.source, False, None, f"{file.source}: {file.error}")
    data = file.text.encode(errors="surrogateescape")
    try:
        if causes := labelled.too_large(yamlfile.parse(data, file.source)):
            return DropIn(file.source, False, None, f"{file.source}: {causes[0]}")
        return DropIn(file.source, False, yamlfile.load(data, formats.ProfileFormat, file.source))
    except UserError as error:
        return DropIn(file.source, False, None, str(error), name_in(file.text))


def _is_mounted_copy(host: AgentHost, file: config_maps.ProfileFile, other: DropIn) -> bool:
    """Says whether the drop-in `other` is the mounted copy of a labelled ConfigMap's file.

    A ConfigMap that is both named in the chart and labelled arrives twice: as a file, and by the API.
    """
    if other.on_host or posixpath.basename(other.source) != posixpath.basename(file.source):
        return False
    try:
        return file.digest == hash(host.own_text(other.source))
    except Unreadable:
        return False


def _admission(drop_ins: Sequence[DropIn]) -> labelled.Admission:
    taken = {
        drop_in.profile.name: drop_in.source
        for drop_in in drop_ins
        if drop_in.profile and not drop_in.labelled
    }
    return labelled.Admission(dict.fromkeys(built_in(), "a built-in profile") | taken)


def _admitted(drop_in: DropIn, admission: labelled.Admission) -> DropIn:
    if not drop_in.labelled:
        return drop_in
    if drop_in.profile and (causes := _refusals(drop_in.profile, drop_in.source, admission)):
        return DropIn(drop_in.source, False, None, drop_in.error or f"{drop_in.source}: {causes[0]}")
    return drop_in if admission.is_free(drop_in.presumed_name) else replace(drop_in, presumed_name="")


def _refusals(profile: Profile, source: str, admission: labelled.Admission) -> list[str]:
    known = _probe_names(built_in())
    for pattern in profile.include:
        if not any(fnmatchcase(name, pattern) for name in known):
            return [
                f"include: no built-in probe is named {pattern}, and a labelled ConfigMap includes no other"
            ]
    if circle := circle_in(_with_includes(profile, built_in()).probes):
        return [describe_circle(circle)]
    return admission.admit(profile, _included(profile, built_in()), source)


def refusals_if_labelled(profile: Profile) -> list[str]:
    """Lists why an agent with no other drop-in would refuse this profile from a labelled ConfigMap.

    Each entry has the form "KEY: cause".
    """
    return _refusals(profile, "", _admission(()))[:_MAX_PROBLEMS]


def _presumed_text(error: Unreadable) -> str:
    """Returns the text to assume for a profile file that cannot be read.

    A file whose read hangs is assumed to hold probes, so that the node cannot pass without that file.
    """
    return ANY_PROBES if error.reason == READ_HUNG else ""


def assemble(drop_ins: Sequence[DropIn]) -> ProfileSet:
    """Combines the built-in profiles with the drop-ins.

    Replacements are applied first, then includes, then extensions. Of two profiles with one name, the later
    wins.
    """
    admission = _admission(drop_ins)
    drop_ins = [_with_own_copies(_admitted(drop_in, admission)) for drop_in in drop_ins]
    problems = [_problem_of(drop_in) for drop_in in drop_ins if drop_in.error]
    loaded = {
        drop_in.profile.name: (drop_in.profile, drop_in.source) for drop_in in drop_ins if drop_in.profile
    }
    profiles = built_in() | {name: profile for name, (profile, _) in loaded.items() if not profile.extends}
    by_label = {
        drop_in.profile.name: drop_in.profile for drop_in in drop_ins if drop_in.labelled and drop_in.profile
    }
    profiles = {
        name: by_label.get(name) or _with_includes(whole, profiles) for name, whole in profiles.items()
    }
    for profile, source in loaded.values():
        if not profile.extends:
            continue
        if profile.extends in profiles:
            profiles[profile.extends] = _extended(
                profiles[profile.extends], _with_includes(profile, profiles)
            )
        else:
            hint = yamlfile.suggestion(profile.extends, profiles)
            problems.append(Problem(source, f"{source}: extends: no profile named {profile.extends}; {hint}"))
    known = _probe_names(profiles)
    for profile, source in loaded.values():
        for message in islice(_mistakes_in(profile, known, profiles), _MAX_PROBLEMS):
            problems.append(Problem(source, printable(f"{source}: {message}".rstrip("; "))))
    from_host = frozenset(
        id(probe) for d in drop_ins if d.on_host and d.profile for probe in d.profile.probes
    )
    parts = (
        part
        for profile in by_label.values()
        for part in (*profile.probes, *each(profile.match), *each(profile.unless))
    )
    unloaded = tuple(
        drop_in.presumed_name for drop_in in drop_ins if drop_in.presumed_name and not drop_in.profile
    )
    return ProfileSet(profiles, from_host, tuple(problems), frozenset(map(id, parts)), unloaded)


def _with_own_copies(drop_in: DropIn) -> DropIn:
    """Gives a labelled profile its own copies of the built-in probes that it includes.

    The engine marks a restricted probe by its id(), so sharing the objects would restrict the built-in probes
    too.
    """
    if not (drop_in.labelled and drop_in.profile and drop_in.profile.include):
        return drop_in
    copies = [copy(probe) for probe in _included(drop_in.profile, built_in())]
    return replace(
        drop_in, profile=_combined(drop_in.profile, probes=_merged(copies, drop_in.profile.probes))
    )


def _problem_of(drop_in: DropIn) -> Problem:
    is_kept = drop_in.profile and not is_stand_in(drop_in.profile)
    effect = "; its last good version stays in force" if is_kept else ""
    return Problem(printable(drop_in.source), printable(drop_in.error + effect))


def _probe_names(profiles: dict[str, Profile]) -> list[str]:
    return [f"{profile.name}/{probe.name}" for profile in profiles.values() for probe in profile.probes]


def _mistakes_in(profile: Profile, known: list[str], profiles: dict[str, Profile]) -> Iterator[str]:
    """Yields a message for each of a profile's mistakes.

    A mistake is a value with which a probe could only fail, a cycle of prerequisites, or an `include` or
    `requires` that names no probe.
    """
    yield from flaws_in(match=profile.match, unless=profile.unless)
    for pattern in profile.include:
        if not any(fnmatchcase(name, pattern) for name in known):
            yield f"include: no probe named {pattern}; {yamlfile.suggestion(pattern, known, only_close=True)}"
    included = _included(profile, profiles)
    if len(included) > MAX_PROBES:
        yield f"include: more than the limit of {MAX_PROBES} probes; the rest are ignored"
    owner, names = profile.extends or profile.name, set(known)
    circle = circle_in(profiles.get(owner, profile).probes)
    if any(probe.name in circle for probe in (*included, *profile.probes)):
        yield describe_circle(circle)
    for index, probe in enumerate(profile.probes):
        yield from (f"probes[{index}].{flaw}" for flaw in flaws_of(probe))
        for name in (full_name(owner, name) for name in each(probe.requires)):
            # A missing prerequisite is a mistake only if its profile is loaded. That profile may be another
            # vendor's, which need not be installed.
            if name not in names and name.partition("/")[0] in profiles:
                hint = yamlfile.suggestion(name, known, only_close=True)
                yield f"probes[{index}].requires: no probe named {name}; {hint}"


def _included(profile: Profile, profiles: dict[str, Profile]) -> list[ProbeSpec]:
    return [
        probe
        for other in (profiles.values() if profile.include else ())
        for probe in other.probes
        if any(fnmatchcase(f"{other.name}/{probe.name}", pattern) for pattern in profile.include)
    ]


def _with_includes(profile: Profile, profiles: dict[str, Profile]) -> Profile:
    if not profile.include:
        return profile
    return _combined(profile, probes=_merged(_included(profile, profiles)[:MAX_PROBES], profile.probes))


def _extended(base: Profile, extension: Profile) -> Profile:
    return _combined(
        base,
        match=extension.match or base.match,
        unless=extension.unless or base.unless,
        ipam=extension.ipam or base.ipam,
        pod_links=base.pod_links + extension.pod_links,
        pod_selector=extension.pod_selector or base.pod_selector,
        disable=base.disable + extension.disable,
        warn_only=base.warn_only + extension.warn_only,
        probes=_merged(base.probes, extension.probes),
    )


def _combined(profile: Profile, **changes: object) -> Profile:
    """Copies a profile with what other profiles add to it.

    msgspec's replace() would validate the copy as if it were one file, and raise. Here, a mistake that only
    the combination has must not stop the other profiles, so _mistakes_in() reports it as a problem.
    """
    combined = copy(profile)
    for field, value in changes.items():
        force_setattr(combined, field, value)
    return combined


def _merged(earlier: Sequence[ProbeSpec], later: Sequence[ProbeSpec]) -> tuple[ProbeSpec, ...]:
    return tuple({probe.name: probe for probe in (*earlier, *later)}.values())
