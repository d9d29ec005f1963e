"""All profiles: those built in, and the drop-ins that extend or replace them."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from dataclasses import replace as changed
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from netready.engine import formats, labelled
from netready.engine.stand_ins import ANY_PROBES, could_be_a_profile, is_stand_in, name_in, stand_in
from netready.host import config_maps
from netready.host.config_maps import is_profile_name
from netready.host.facts import NOT_MOUNTED, READ_HUNG, Unreadable
from netready.host.view import AgentHost
from netready.model import Problem
from netready.probes.registry import flaws_of
from netready.profiles.document import MAX_PROBES, Probe, Profile, flaws_in
from netready.profiles.values import each
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import printable

BASE = "node"
HOST_DIRS = ("/etc/netready/profiles.d", "/run/netready/profiles.d")
MAX_DROP_INS = 32
_MOST_COMPLAINTS = 5
_LABELLED = "labelled ConfigMaps"


@dataclass(frozen=True)
class DropIn:
    """A profile from a file that an operator or a vendor supplies."""

    source: str
    on_host: bool
    # The last version that loaded, if any did.
    profile: Profile | None
    error: str = ""
    # For a labelled one that does not load: the name that it seems to have.
    presumed_name: str = ""

    @property
    def labelled(self) -> bool:
        return self.source.startswith(config_maps.SOURCE)


@dataclass(frozen=True)
class ProfileSet:
    profiles: dict[str, Profile]
    # The id() of each probe that came from a directory on the host.
    from_host: frozenset[int]
    problems: tuple[Problem, ...]
    # The same for each probe and match from a labelled ConfigMap.
    labelled: frozenset[int] = frozenset()
    # The labelled profiles that do not load. What their probes have found is not forgotten meanwhile.
    unloaded: tuple[str, ...] = ()


@cache
def built_in() -> dict[str, Profile]:
    paths = sorted((Path(__file__).parent.parent / "profiles/builtin").glob("*.yaml"))
    profiles = [yamlfile.load_shipped(path, formats.Profile) for path in paths]
    return {profile.name: profile for profile in sorted(profiles, key=lambda profile: profile.name != BASE)}


class Catalog:
    def __init__(self, probe_dirs: Sequence[str] = (), fixed: Sequence[DropIn] | None = None) -> None:
        """With `fixed` drop-ins, no directory is read."""
        self._fixed = fixed
        self._probe_dirs = [os.path.abspath(path) for path in probe_dirs]
        self.drop_ins: list[DropIn] = []

    def profiles(self, host: AgentHost) -> ProfileSet:
        self.drop_ins = host.derive(
            "drop-ins", lambda: self._read_all(host) if self._fixed is None else list(self._fixed)
        )
        return assemble(self.drop_ins)

    def _read_all(self, host: AgentHost) -> list[DropIn]:
        """The operator's come last, and so win."""
        on_host = [one for path in HOST_DIRS for one in self._in_directory(host, path, on_host=True)]
        mounted = [one for path in self._probe_dirs for one in self._in_directory(host, path, on_host=False)]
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
            if any(_is_mounted_copy(host, file, one) for one in others):
                continue
            one = _admitted(from_config_map(file), admission)
            if not one.profile and (last_good := self._last_good(file.source, on_host=False)):
                one = _admitted(changed(one, profile=last_good), admission)
            yield one
        if found.state != "whole":
            # Until they are read, a starting node must not pass without their probes.
            yield DropIn(_LABELLED, False, stand_in(_LABELLED, ANY_PROBES if found.state == "unread" else ""))
        yield from (DropIn(_LABELLED, False, None, error) for error in found.errors)

    def _loaded(self, source: str, on_host: bool, text: str) -> DropIn:
        try:
            data = text.encode(errors="surrogateescape")
            return DropIn(source, on_host, yamlfile.load(data, formats.Profile, source))
        except UserError as error:
            return self._broken(source, on_host, text, str(error))

    def _broken(self, source: str, on_host: bool, text: str, error: str) -> DropIn:
        instead = stand_in(posixpath.basename(source), text) if could_be_a_profile(text) else None
        return DropIn(source, on_host, self._last_good(source, on_host) or instead, error)

    def _last_good(self, source: str, on_host: bool) -> Profile | None:
        earlier = (old.profile for old in self.drop_ins if (old.source, old.on_host) == (source, on_host))
        return next((profile for profile in earlier if not is_stand_in(profile)), None)


def from_config_map(file: config_maps.ProfileFile) -> DropIn:
    """One that does not load gets no stand-in, which could hold up nodes or put other probes in doubt."""
    if file.text is None:
        return DropIn(file.source, False, None, f"{file.source}: {file.error}")
    data = file.text.encode(errors="surrogateescape")
    try:
        if causes := labelled.too_large(yamlfile.parse(data, file.source)):
            return DropIn(file.source, False, None, f"{file.source}: {causes[0]}")
        return DropIn(file.source, False, yamlfile.load(data, formats.Profile, file.source))
    except UserError as error:
        return DropIn(file.source, False, None, str(error), name_in(file.text))


def _is_mounted_copy(host: AgentHost, file: config_maps.ProfileFile, other: DropIn) -> bool:
    """A ConfigMap that the operator has named arrives twice if it is labelled too."""
    if other.on_host or posixpath.basename(other.source) != posixpath.basename(file.source):
        return False
    try:
        return file.digest == hash(host.own_text(other.source))
    except Unreadable:
        return False


def _admission(drop_ins: Sequence[DropIn]) -> labelled.Admission:
    taken = {one.profile.name: one.source for one in drop_ins if one.profile and not one.labelled}
    return labelled.Admission(dict.fromkeys(built_in(), "a built-in profile") | taken)


def _admitted(one: DropIn, admission: labelled.Admission) -> DropIn:
    if not one.labelled:
        return one
    if one.profile and (causes := _refusals(one.profile, one.source, admission)):
        return DropIn(one.source, False, None, one.error or f"{one.source}: {causes[0]}")
    return one if admission.is_free(one.presumed_name) else changed(one, presumed_name="")


def _refusals(profile: Profile, source: str, admission: labelled.Admission) -> list[str]:
    known = [f"{one.name}/{probe.name}" for one in built_in().values() for probe in one.probes]
    for pattern in profile.include:
        if not any(fnmatchcase(name, pattern) for name in known):
            return [
                f"include: no built-in probe is named {pattern}, and a labelled ConfigMap includes no other"
            ]
    try:
        _with_includes(profile, built_in())
    except ValueError as circle:
        return [str(circle)]
    return admission.admit(profile, _included(profile, built_in()), source)


def refusals_if_labelled(profile: Profile) -> list[str]:
    """Why an agent that has no other drop-in would refuse it, each as "KEY: cause"."""
    return _refusals(profile, "", _admission(()))[:_MOST_COMPLAINTS]


def _presumed_text(error: Unreadable) -> str:
    """What hangs may hold probes, so the node must not pass without it."""
    return ANY_PROBES if error.reason == READ_HUNG else ""


def assemble(drop_ins: Sequence[DropIn]) -> ProfileSet:
    """Replacements first, then includes, then extensions. Of two with one name, the later wins."""
    admission = _admission(drop_ins)
    drop_ins = [_with_own_copies(_admitted(one, admission)) for one in drop_ins]
    problems = [
        Problem(
            printable(d.source),
            printable(
                d.error
                + (
                    "; its last good version stays in force"
                    if d.profile and not is_stand_in(d.profile)
                    else ""
                )
            ),
        )
        for d in drop_ins
        if d.error
    ]
    loaded = {
        drop_in.profile.name: (drop_in.profile, drop_in.source) for drop_in in drop_ins if drop_in.profile
    }
    profiles = built_in() | {name: profile for name, (profile, _) in loaded.items() if not profile.extends}
    by_label = {one.profile.name: one.profile for one in drop_ins if one.labelled and one.profile}
    profiles = {name: by_label.get(name) or _with_includes(one, profiles) for name, one in profiles.items()}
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
    known = [f"{profile.name}/{probe.name}" for profile in profiles.values() for probe in profile.probes]
    for profile, source in loaded.values():
        for message in islice(_dangling(profile, known, profiles), _MOST_COMPLAINTS):
            problems.append(Problem(source, printable(f"{source}: {message}".rstrip("; "))))
    from_host = _probe_ids([one for one in drop_ins if one.on_host])
    parts = (part for one in by_label.values() for part in (*one.probes, *each(one.match), *each(one.unless)))
    unloaded = tuple(one.presumed_name for one in drop_ins if one.presumed_name and not one.profile)
    return ProfileSet(profiles, from_host, tuple(problems), frozenset(map(id, parts)), unloaded)


def _with_own_copies(one: DropIn) -> DropIn:
    """A labelled profile includes only built-in probes, and they get no more rights than its own."""
    if not (one.labelled and one.profile and one.profile.include):
        return one
    copies = [copy(probe) for probe in _included(one.profile, built_in())]
    return changed(one, profile=replace(one.profile, probes=_merged(copies, one.profile.probes)))


def _probe_ids(drop_ins: Sequence[DropIn]) -> frozenset[int]:
    return frozenset(id(probe) for one in drop_ins if one.profile for probe in one.profile.probes)


def _dangling(profile: Profile, known: list[str], profiles: dict[str, Profile]) -> Iterator[str]:
    """A message for each `include` or `requires` that names a probe which does not exist, and each flaw."""
    yield from flaws_in(match=profile.match, unless=profile.unless)
    for pattern in profile.include:
        if not any(fnmatchcase(name, pattern) for name in known):
            yield f"include: no probe named {pattern}; {yamlfile.suggestion(pattern, known, only_close=True)}"
    if len(_included(profile, profiles)) > MAX_PROBES:
        yield f"include: more than the limit of {MAX_PROBES} probes; the rest are ignored"
    owner, names = profile.extends or profile.name, set(known)
    for index, probe in enumerate(profile.probes):
        yield from (f"probes[{index}].{flaw}" for flaw in flaws_of(probe))
        for name in (name if "/" in name else f"{owner}/{name}" for name in each(probe.requires)):
            # The other profile may be another vendor's, which need not be installed.
            if name not in names and name.partition("/")[0] in profiles:
                hint = yamlfile.suggestion(name, known, only_close=True)
                yield f"probes[{index}].requires: no probe named {name}; {hint}"


def _included(profile: Profile, profiles: dict[str, Profile]) -> list[Probe]:
    return [
        probe
        for other in (profiles.values() if profile.include else ())
        for probe in other.probes
        if any(fnmatchcase(f"{other.name}/{probe.name}", pattern) for pattern in profile.include)
    ]


def _with_includes(profile: Profile, profiles: dict[str, Profile]) -> Profile:
    if not profile.include:
        return profile
    return replace(profile, probes=_merged(_included(profile, profiles)[:MAX_PROBES], profile.probes))


def _extended(base: Profile, extension: Profile) -> Profile:
    return replace(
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


def _merged(earlier: Sequence[Probe], later: Sequence[Probe]) -> tuple[Probe, ...]:
    return tuple({probe.name: probe for probe in (*earlier, *later)}.values())
