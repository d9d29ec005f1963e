"""All profiles: those built in, and the drop-ins that extend or replace them."""

import contextlib
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from netready.engine import formats
from netready.host.facts import NOT_MOUNTED, READ_HUNG, Unreadable
from netready.host.view import AgentHost
from netready.model import Problem
from netready.names import PREFIX, Condition
from netready.probes.registry import flaws_of
from netready.profiles.document import MAX_PROBES, ConditionName, Probe, Profile
from netready.profiles.values import each
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import printable

BASE = "node"
HOST_DIRS = ("/etc/netready/profiles.d", "/run/netready/profiles.d")
MAX_DROP_INS = 32
_MOST_COMPLAINTS = 5


@dataclass(frozen=True)
class DropIn:
    """A profile from a file that an operator or a vendor supplies."""

    source: str
    on_host: bool
    # The last version that loaded, if any did.
    profile: Profile | None
    error: str = ""


@dataclass(frozen=True)
class ProfileSet:
    profiles: dict[str, Profile]
    # The id() of each probe that came from a directory on the host.
    from_host: frozenset[int]
    problems: tuple[Problem, ...]


@cache
def built_in() -> dict[str, Profile]:
    paths = sorted((Path(__file__).parent.parent / "profiles/builtin").glob("*.yaml"))
    profiles = [yamlfile.load_shipped(path, formats.Profile) for path in paths]
    return {profile.name: profile for profile in sorted(profiles, key=lambda profile: profile.name != BASE)}


class Catalog:
    def __init__(self, probe_dirs: Sequence[str] = (), fixed: Sequence[DropIn] | None = None) -> None:
        """With `fixed` drop-ins, no directory is read."""
        self._fixed = fixed
        self._directories = [(path, True) for path in HOST_DIRS] + [
            (os.path.abspath(p), False) for p in probe_dirs
        ]
        self.drop_ins: list[DropIn] = []

    def profiles(self, host: AgentHost) -> ProfileSet:
        self.drop_ins = host.derive(
            "drop-ins", lambda: self._read_all(host) if self._fixed is None else list(self._fixed)
        )
        return assemble(self.drop_ins)

    def _read_all(self, host: AgentHost) -> list[DropIn]:
        last_good = {
            (old.source, old.on_host): old.profile for old in self.drop_ins if not is_stand_in(old.profile)
        }
        found = []
        for directory, on_host in self._directories:
            try:
                names = (host.listing if on_host else host.own_listing)(directory) or ()
            except Unreadable as error:
                if error.reason != NOT_MOUNTED:
                    kept = [old for old in self.drop_ins if posixpath.dirname(old.source) == directory]
                    stand_in = None if kept else _stand_in(directory, _presumed_text(error))
                    found += [*kept, DropIn(directory, on_host, stand_in, f"{directory}: {error}")]
                continue
            # A ConfigMap's own entries, and editors' swap files, start with a dot.
            names = tuple(n for n in names if n.lower().endswith((".yaml", ".yml")) and not n.startswith("."))
            for name in names[:MAX_DROP_INS]:
                path = posixpath.join(directory, name)
                text = None
                try:
                    text = (host.text if on_host else host.own_text)(path)
                    if text is not None:
                        found.append(
                            DropIn(path, on_host, yamlfile.load(_bytes(text), formats.Profile, path))
                        )
                except (UserError, Unreadable) as error:
                    profile = last_good.get((path, on_host)) or _stand_in(name, text or _presumed_text(error))
                    found.append(DropIn(path, on_host, profile, str(error)))
            if len(names) > MAX_DROP_INS:
                message = (
                    f"{directory}: more than {MAX_DROP_INS} profiles; {names[MAX_DROP_INS]} on are ignored"
                )
                found.append(DropIn(directory, on_host, None, message))
        return found


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _presumed_text(error: Exception) -> str:
    """What hangs may hold probes, so the node must not pass without it."""
    return "probes" if isinstance(error, Unreadable) and error.reason == READ_HUNG else ""


def _stand_in(file_name: str, text: str) -> Profile | None:
    """A placeholder for a file that has never loaded. It makes the conditions that the file names Unknown."""
    named = [name for name in get_args(ConditionName) if name in text]
    if not named and "probes" in text:
        # It has probes but names no known condition, perhaps by a typo.
        named = [Condition.CNI_PLUGIN.removeprefix(PREFIX)]
    written = [{"name": f"load-{name}", "condition": name, "builtin": "not-loaded"} for name in named]
    probes = yamlfile.convert(written, tuple[formats.Probe, ...], file_name)
    name = "unloaded-" + re.sub(r"[^A-Za-z0-9.]", "-", file_name)[-50:]
    head = {"apiVersion": "netready/v1", "kind": "Profile", "name": name}
    with contextlib.suppress(UserError, LookupError, TypeError):
        match = yamlfile.parse(_bytes(text), file_name)["match"]
        return replace(yamlfile.convert(head | {"match": match}, formats.Profile, file_name), probes=probes)
    return replace(yamlfile.convert(head, formats.Profile, file_name), probes=probes)


def is_stand_in(profile: Profile | None) -> bool:
    return bool(profile and profile.name.startswith("unloaded-"))


def assemble(drop_ins: Sequence[DropIn]) -> ProfileSet:
    """Replacements first, then includes, then extensions. Of two with one name, the later wins."""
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
    known = [f"{profile.name}/{probe.name}" for profile in profiles.values() for probe in profile.probes]
    for profile, source in loaded.values():
        for message in islice(_dangling(profile, known, profiles), _MOST_COMPLAINTS):
            problems.append(Problem(source, printable(f"{source}: {message}".rstrip("; "))))
    from_host = frozenset(
        id(probe) for d in drop_ins if d.on_host and d.profile for probe in d.profile.probes
    )
    return ProfileSet(profiles, from_host, tuple(problems))


def _dangling(profile: Profile, known: list[str], profiles: dict[str, Profile]) -> Iterator[str]:
    """A message for each `include` or `requires` that names a probe which does not exist, and each flaw."""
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
