"""Restricts the profiles that arrive by a ConfigMap's label alone, which the operator has not named.

Such a profile may add probes for its own CNI, and nothing else. Admission refuses a profile whose text asks
for more. Confined and Softener enforce the rules that can only be checked while the probes run.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from netready.cni.chain import INTERFACE_PLUGINS, MULTUS_TYPES
from netready.engine.stand_ins import is_stand_in
from netready.host.facts import Unreadable
from netready.model import NO_EVIDENCE, PENDING, Grade, Node, Reason, Result
from netready.probes import general
from netready.probes.cni import visibility
from netready.probes.context import PROBE_INVALID, Context
from netready.probes.daemons.grpc import GrpcProbe
from netready.probes.daemons.http import HttpProbe
from netready.probes.daemons.sockets import SocketProbe
from netready.probes.node.files import FileProbe, TokenProbe
from netready.probes.node.sysctls import SysctlProbe
from netready.probes.packets import canary, trial
from netready.probes.scripts import ExecProbe
from netready.profiles import template
from netready.profiles.document import Match, ProbeSpec, Profile
from netready.profiles.values import children, each, is_literal, is_pattern, walk
from netready.util.secrets import is_harmless, is_secret_name
from netready.util.text import path_steps

WAY_OUT = "unless the chart's profileConfigMaps names it"

# These limits hold for the profiles of all labelled ConfigMaps together. One profile may use half of each.
LIMITS = {"probes": 128, "requests": 32, "values": 4096, "characters": 64 * 1024}
_MOST_ITEMS = 16
_SHORTEST_INTERVAL, _LONGEST_TIMEOUT = 1, 30

# Any CNI may use these plugins, so a match on one of them does not identify a vendor's own CNI.
_SHARED_PLUGINS = frozenset(
    {*INTERFACE_PLUGINS, *MULTUS_TYPES}
    | {"portmap", "bandwidth", "firewall", "tuning", "sbr", "vrf", "loopback"}
    | {"host-local", "static", "dhcp"}
)
_RESERVED_NAME = re.compile(r"canary|trial|network\..*")
# A labelled ConfigMap's probe may not fail with these reason codes of netready's own. The agent treats them
# specially, so a vendor's failure with one of them could hide another probe's failure.
_RESERVED_REASONS = frozenset(
    value.code
    for module in (general, trial, canary, visibility)
    for value in vars(module).values()
    if isinstance(value, Reason)
)
# A labelled ConfigMap may not use these keys, because they affect other profiles' probes. Each value
# completes the error "may not ...".
_ABOUT_OTHERS = {
    "extends": "change another profile",
    "disable": "switch probes off",
    "warnOnly": "soften other probes",
    "ipam": "change how the built-in probes judge binaries",
    "podLinks": "change how the built-in probes judge links",
}
_NAMES_ONE_SYSCTL = re.compile(r"[./](\w+)\Z")

# While a daemon's probe waits out its failAfter, the agent also delays judging a trial pod that got no
# network. A labelled ConfigMap's failAfter is therefore capped at this many seconds.
LONGEST_FAIL_AFTER = 300.0
_LONGEST_TEXT = 1024
_MOST_FILES, _MOST_LINKS = 64, 256
# A Node's annotation has room for 16 probes that a trial pod has overruled, and a failure that does not fit
# could never be overruled. So only this many probes from labelled ConfigMaps may fail, and the rest warn.
_MOST_FAILURES = 8


class Admission:
    """Admits labelled profiles one at a time, for as long as they stay within the shared limits."""

    def __init__(self, taken: Mapping[str, str]) -> None:
        """`taken` maps each profile name that is already in use to a description of its owner."""
        self._taken = dict(taken)
        self._used: Counter[str] = Counter()

    def is_free(self, name: str) -> bool:
        return name not in self._taken and not _RESERVED_NAME.fullmatch(name)

    def admit(self, profile: Profile, included: Sequence[ProbeSpec], source: str) -> list[str]:
        """Returns the causes for refusing the profile, each as "KEY: cause".

        If there is no cause, the profile is admitted, and counts against the shared limits from now on.
        """
        needs = _needs(profile, included)
        causes = _over_a_limit(needs) or [
            f"{key}: a labelled ConfigMap {cause}, {WAY_OUT}" for key, cause in self._violations(profile)
        ]
        causes = causes or [
            f"the labelled ConfigMaps together would have more than {most} {what}; this one is left out, "
            f"{WAY_OUT}"
            for what, most in LIMITS.items()
            if self._used[what] + needs[what] > most
        ]
        if not causes:
            self._used += needs
            self._taken[profile.name] = source
        return causes

    def _violations(self, profile: Profile) -> Iterator[tuple[str, str]]:
        if is_stand_in(profile) or not self.is_free(profile.name):
            owner = self._taken.get(profile.name, "netready")
            yield "name", f"may not take the name {profile.name} from {owner}"
        written = dict(children(profile))
        yield from ((key, f"may not {does}") for key, does in _ABOUT_OTHERS.items() if key in written)
        if not profile.match or not all(map(_names_a_cni, each(profile.match))):
            yield (
                "match",
                "must name its own CNI in each match, with no pattern or fact, by pluginType, networkName or "
                "config's ipam.type; a plugin that CNIs share, such as bridge or portmap, is not enough",
            )
        for key, part in walk(profile):
            yield from ((f"{key}.{below}".strip("."), cause) for below, cause in _violations_of(part))
            if isinstance(part, tuple | dict) and len(part) > _MOST_ITEMS and part is not profile.probes:
                yield key.strip("."), f"may not list more than {_MOST_ITEMS} items"
            for path in _facts_read_by(part):
                if not is_harmless(path, ""):
                    yield key.strip("."), f"may not read {path}, which is named like a secret"


def too_large(document: object) -> list[str]:
    """Returns the size limits that a labelled ConfigMap's parsed YAML exceeds, before its slow validation."""
    return _over_a_limit(_size(document))


def _over_a_limit(needs: Counter[str]) -> list[str]:
    return [
        f"a labelled ConfigMap's profile may not expand to more than {most // 2} {what}, {WAY_OUT}"
        for what, most in LIMITS.items()
        if needs[what] > most // 2
    ]


def _names_a_cni(match: Match) -> bool:
    def all_own(written: object, shared: frozenset[str] = frozenset()) -> bool:
        names = [str(name) for name in each(written)]
        return bool(names) and all(is_literal(n) and not is_pattern(n) and n not in shared for n in names)

    return (
        all_own(match.plugin_type, _SHARED_PLUGINS)
        or all_own(match.config.get("ipam.type"), _SHARED_PLUGINS)
        or all_own(match.network_name)
    )


def _violations_of(part: object) -> Iterator[tuple[str, str]]:
    match part:
        case ExecProbe():
            yield "", "may not run a command"
        case HttpProbe(token_file=str()) | GrpcProbe(token_file=str()):
            yield "tokenFile", "may not read a token"
        case TokenProbe():
            yield "", "may not read a token"
        case FileProbe(contains=str()):
            yield "contains", "may not test what a file holds, as that can confirm a guess at a secret"
        case SysctlProbe(name=name):
            # Some sysctls hold the kernel's own keys, such as tcp_fastopen_key.
            if not (last := _NAMES_ONE_SYSCTL.search(name)) or is_secret_name(last[1]):
                yield "name", "may not read a sysctl that holds a secret, or whose last part is a fact"
        case ProbeSpec():
            yield from _violations_of_probe(part)


def _violations_of_probe(probe: ProbeSpec) -> Iterator[tuple[str, str]]:
    if probe.reason in _RESERVED_REASONS:
        yield "reason", f"may not fail with netready's own code {probe.reason}"
    if probe.interval is not None and probe.interval < _SHORTEST_INTERVAL:
        yield "interval", f"may not ask more often than every {_SHORTEST_INTERVAL}s"
    if probe.timeout is not None and probe.timeout > _LONGEST_TIMEOUT:
        yield "timeout", f"may not wait longer than {_LONGEST_TIMEOUT}s"


def _facts_read_by(part: object) -> list[str]:
    if isinstance(part, Match):
        annotations = part.node_annotation if isinstance(part.node_annotation, dict) else {}
        return [
            *part.facts,
            *(f"config.{path}" for path in part.config),
            *(f"node.annotations[{key}]" for key in annotations),
        ]
    paths: list[str] = []

    def note(path: str) -> str:
        paths.append(path)
        return "set"

    if isinstance(part, str):
        template.expand(part, note)
    # A remedy may hold shell variables such as ${HOME}, which look like facts and are not.
    return [path for path in paths if "".join(path_steps(path)[:1]) in template.FACTS]


def _needs(profile: Profile, included: Sequence[ProbeSpec]) -> Counter[str]:
    needs = _size((profile, *included))
    for probe in (*profile.probes, *included):
        families = 2 if probe.family == "each" else 1
        needs["probes"] += families * len(getattr(probe, "any_of", None) or [probe])
        for _, part in walk(probe):
            # Labelled profiles may make only a limited number of distinct requests to daemons. A `builtin`
            # probe reuses those of the built-in profiles, so it counts only with its own interval or timeout.
            is_repaced = getattr(part, "builtin", None) and (probe.interval or probe.timeout)
            if is_repaced or isinstance(part, HttpProbe | GrpcProbe | SocketProbe):
                needs["requests"] += families
    return needs


def _size(whole: object) -> Counter[str]:
    size: Counter[str] = Counter()
    for _, part in walk(whole):
        size["values"] += 1
        size["characters"] += len(part) if isinstance(part, str) else 0
        size["characters"] += sum(len(str(key)) for key in part) if isinstance(part, dict) else 0
        if size["values"] > LIMITS["values"]:
            break
    return size


@dataclass(frozen=True)
class Confined(Context):
    """This context withholds from a labelled ConfigMap's probes any value that is large or may be secret."""

    # `refusals` collects why values were withheld. The plan reports each as a problem of the profile.
    refusals: set[str] = field(default_factory=set, compare=False)

    def fact(self, path: str, peer: Node | None = None) -> str:
        # Context.fact() would register a secret value for redaction. Seeing a word redacted from its own
        # message would tell the profile that it had guessed the secret, so this method registers nothing.
        value = self._short(self._value_of(path, peer), path)
        if not is_harmless(path, value):
            raise self._refusal(f"may not read {path}, whose value is not known to be harmless")
        return value

    def expand(self, text: str, peer: Node | None = None) -> str:
        room = _LONGEST_TEXT + len(text)
        return self._short(super().expand(text, peer), text, room)

    def links(self, name: str) -> list[str]:
        return self._within_limit(super().links(name), name, _MOST_LINKS)

    def paths(self, path: str) -> list[str]:
        return self._within_limit(super().paths(path), path, _MOST_FILES)

    def _short(self, value: str, written: str, room: int = _LONGEST_TEXT) -> str:
        if len(value) > room:
            raise self._refusal(f"may not fill more than {_LONGEST_TEXT} characters into {written[:80]}")
        return value

    def _within_limit(self, found: list[str], pattern: str, most: int) -> list[str]:
        if len(found) > most:
            raise self._refusal(f"may not use {pattern[:80]}, which matches more than {most} names")
        return found

    def _refusal(self, cause: str) -> Unreadable:
        self.refusals.add(message := f"a labelled ConfigMap {cause}, {WAY_OUT}")
        return Unreadable(PROBE_INVALID.code, message)


class Softener:
    """Keeps probes from labelled ConfigMaps from gating a node on which a trial pod works.

    Their unknown results become skipped, and their failures beyond _MOST_FAILURES become warnings.

    A Softener counts failures, so the engine makes a new one for each run of all probes.
    """

    def __init__(self) -> None:
        self._failures = 0

    def __call__(self, result: Result) -> Result:
        if result.grade is Grade.UNKNOWN and result.reason != PENDING:
            # A trial can overrule a failure but not an Unknown, so an Unknown could keep the start-up taint
            # on for good.
            return replace(result, grade=Grade.SKIPPED, reason=NO_EVIDENCE)
        self._failures += result.grade is Grade.FAIL
        if result.grade is Grade.FAIL and self._failures > _MOST_FAILURES:
            return replace(result, grade=Grade.WARN)
        return result
