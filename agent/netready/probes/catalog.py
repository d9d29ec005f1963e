"""The profiles on offer: those built in, and the drop-ins that extend or replace them."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from netready import yamlfile
from netready.host.facts import NOT_MOUNTED, Unreadable
from netready.host.view import AgentHost
from netready.model import Problem, UserError
from netready.profile import Probe, Profile
from netready.text import printable

BASE = "node"
HOST_DIRS = ("/etc/netready/profiles.d", "/run/netready/profiles.d")
MAX_DROP_INS = 32


@dataclass(frozen=True)
class DropIn:
    source: str
    on_host: bool
    # The last version that loaded, if any did.
    profile: Profile | None
    error: str = ""


@dataclass(frozen=True)
class Offer:
    profiles: dict[str, Profile]
    # The probes, by identity, that came from a directory on the host.
    from_host: frozenset[int]
    problems: tuple[Problem, ...]


@cache
def built_in() -> dict[str, Profile]:
    paths = sorted((Path(__file__).parent.parent / "profiles").glob("*.yaml"))
    profiles = [yamlfile.load(path.read_bytes(), Profile, str(path)) for path in paths]
    return {profile.name: profile for profile in sorted(profiles, key=lambda profile: profile.name != BASE)}


class Catalog:
    def __init__(self, probe_dirs: Sequence[str] = ()) -> None:
        self._directories = [(path, True) for path in HOST_DIRS] + [
            (os.path.abspath(p), False) for p in probe_dirs
        ]
        self.drop_ins: list[DropIn] = []

    def offer(self, host: AgentHost) -> Offer:
        self.drop_ins = host.derive("drop-ins", lambda: self._read_all(host))
        return assemble(self.drop_ins)

    def _read_all(self, host: AgentHost) -> list[DropIn]:
        last_good = {(old.source, old.on_host): old.profile for old in self.drop_ins}
        found = []
        for directory, on_host in self._directories:
            try:
                names = (host.listing if on_host else host.own_listing)(directory) or ()
            except Unreadable as error:
                if error.reason != NOT_MOUNTED:
                    found += [old for old in self.drop_ins if posixpath.dirname(old.source) == directory]
                    found.append(DropIn(directory, on_host, None, f"{directory}: {error}"))
                continue
            # A ConfigMap's own entries, and editors' swap files, start with a dot.
            names = tuple(n for n in names if n.lower().endswith((".yaml", ".yml")) and not n.startswith("."))
            for name in names[:MAX_DROP_INS]:
                path = posixpath.join(directory, name)
                try:
                    text = (host.text if on_host else host.own_text)(path)
                    if text is not None:
                        data = text.encode(errors="surrogateescape")
                        found.append(DropIn(path, on_host, yamlfile.load(data, Profile, path)))
                except (UserError, Unreadable) as error:
                    found.append(DropIn(path, on_host, last_good.get((path, on_host)), str(error)))
            if len(names) > MAX_DROP_INS:
                message = (
                    f"{directory}: more than {MAX_DROP_INS} profiles; {names[MAX_DROP_INS]} on are ignored"
                )
                found.append(DropIn(directory, on_host, None, message))
        return found


def assemble(drop_ins: Sequence[DropIn]) -> Offer:
    """Replacements first, then includes, then extensions. Of two with one name, the later wins."""
    problems = [
        Problem(
            printable(d.source),
            printable(d.error + ("; its last good version stays in force" if d.profile else "")),
        )
        for d in drop_ins
        if d.error
    ]
    loaded = {
        drop_in.profile.name: (drop_in.profile, drop_in.source) for drop_in in drop_ins if drop_in.profile
    }
    profiles = built_in() | {name: profile for name, (profile, _) in loaded.items() if not profile.extends}
    profiles = {name: _with_includes(profile, profiles) for name, profile in profiles.items()}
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
    from_host = frozenset(
        id(probe) for d in drop_ins if d.on_host and d.profile for probe in d.profile.probes
    )
    return Offer(profiles, from_host, tuple(problems))


def _with_includes(profile: Profile, profiles: dict[str, Profile]) -> Profile:
    if not profile.include:
        return profile
    included = [
        probe
        for other in profiles.values()
        for probe in other.probes
        if any(fnmatchcase(f"{other.name}/{probe.name}", pattern) for pattern in profile.include)
    ]
    return replace(profile, probes=_merged(included, profile.probes))


def _extended(base: Profile, extension: Profile) -> Profile:
    return replace(
        base,
        match=extension.match or base.match,
        ipam=extension.ipam or base.ipam,
        pod_links=base.pod_links + extension.pod_links,
        disable=base.disable + extension.disable,
        warn_only=base.warn_only + extension.warn_only,
        probes=_merged(base.probes, extension.probes),
    )


def _merged(earlier: Sequence[Probe], later: Sequence[Probe]) -> tuple[Probe, ...]:
    return tuple({probe.name: probe for probe in (*earlier, *later)}.values())
