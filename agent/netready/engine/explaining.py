"""Explains why each profile and probe is in the plan, or is not.

The plan itself says what applies. To find the reason, this module gives the real matcher one key after
another, so that an explanation cannot disagree with the matcher.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from netready.engine.matching import first_match
from netready.engine.plan import Plan, is_named
from netready.engine.steps import names_of
from netready.host.facts import NOT_RECORDED, Unreadable
from netready.probes.context import Context
from netready.profiles import template
from netready.profiles.document import Match, Matches, ProbeSpec, Profile
from netready.profiles.values import each
from netready.util import secrets

# matching.py tries the keys of a `match` in this order. An explanation follows the same order, so that it
# needs no read that matching did not make, and that a snapshot would therefore lack.
_ORDER = ("plugin_type", "primary", "network_name", "file_name", "node_annotation", "facts", "config")


@dataclass(frozen=True)
class Why:
    words: str
    # `unrecorded` is true if the explanation depends on a read that the snapshot does not hold.
    unrecorded: bool = False


@dataclass(frozen=True)
class ProbeAccount:
    name: str
    probe: ProbeSpec
    runs: bool
    why: str
    unrecorded: bool = False


@dataclass(frozen=True)
class ProfileAccount:
    name: str
    applies: bool
    why: str
    probes: tuple[ProbeAccount, ...]


def of_all(plan: Plan) -> list[ProfileAccount]:
    return [of_profile(plan, profile.name) for profile in plan.context.known_profiles]


def of_profile(plan: Plan, name: str) -> ProfileAccount:
    profile = next(known for known in plan.context.known_profiles if known.name == name)
    calls = [call for applied, call in plan.context.profiles if applied is profile]
    why = _why_profile(plan.context, profile, bool(calls))
    if calls:
        about = plan.context.about(calls[0])
        probes = [account for probe in profile.probes for account in _of_probe(plan, about, name, probe)]
    else:
        probes = [
            ProbeAccount(f"{name}/{probe.name}", probe, False, why.words, why.unrecorded)
            for probe in profile.probes
        ]
    return ProfileAccount(name, bool(calls), why.words, tuple(probes))


def _why_profile(context: Context, profile: Profile, applies: bool) -> Why:
    if context.settings.cni.profiles != "auto" and profile.match:
        return Why(f"cni.profiles {'names' if applies else 'does not name'} it")
    return _why(context, "match", profile.match, profile.unless) or Why(
        "it has no match, and so fits any node"
    )


def _of_probe(plan: Plan, context: Context, owner: str, probe: ProbeSpec) -> Iterator[ProbeAccount]:
    stem = f"{owner}/{probe.name}"
    names = names_of(owner, probe, plan.families)
    if not names:
        yield ProbeAccount(stem, probe, False, f"the node has no {probe.family} pods")
    for name, family in names.items():
        if name in plan.disabled:
            yield ProbeAccount(name, probe, False, _who_disables(plan, name, stem))
            continue
        own = replace(context, family=family or context.family)
        why = _why(own, "when", probe.when, probe.unless) or Why("")
        runs = any(step.name == name for step in plan.steps)
        yield ProbeAccount(name, probe, runs, why.words, why.unrecorded)


def _who_disables(plan: Plan, name: str, stem: str) -> str:
    by = (
        f"the profile {profile.name}"
        for profile, _ in plan.context.profiles
        if is_named(name, stem, profile.disable)
    )
    return f"{next(by, 'probes.disable')} disables it"


def _why(context: Context, key: str, matches: Matches, unless: Matches) -> Why | None:
    matched = first_match(context, matches) if matches else context
    if not matched:
        misses = [_why_no_match(context, match) for match in each(matches)]
        words = "; nor ".join(dict.fromkeys(failure.words for failure in misses))
        return Why(f"{key} does not hold: {words}", any(failure.unrecorded for failure in misses))
    for exception in each(unless):
        if first_match(matched, exception):
            return Why(f"unless holds: {_written(exception)}")
        if first_match(matched, exception, in_doubt=True):
            miss = _why_no_match(matched, exception)
            return Why(f"unless may hold: {miss.words}", miss.unrecorded)
    held = next((match for match in each(matches) if first_match(context, match)), None)
    return Why(f"{key} holds: {_written(held)}") if held else None


def _why_no_match(context: Context, match: Match) -> Why:
    """Explains why a match does not hold, by adding its keys one at a time until one fails."""
    so_far: dict[str, Any] = {}
    for field, value in _clauses(match):
        before = first_match(context, Match(**so_far)) or context
        so_far[field] = so_far.get(field, {}) | value if isinstance(value, dict) else value
        if first_match(context, Match(**so_far)):
            continue
        clause = _written(Match(**{field: value}))
        try:
            found = _found(before, field, value)
        except template.MissingFact as error:
            found = f"this node has no {error}"
        except Unreadable as error:
            return Why(f"{clause} ({error})", error.reason == NOT_RECORDED)
        return Why(f"{clause} ({found})" if found else clause)
    return Why(_written(match))


def _clauses(match: Match) -> Iterator[tuple[str, Any]]:
    for field in dict.fromkeys((*_ORDER, "link_exists", "file_exists", *match.__struct_fields__)):
        value = getattr(match, field)
        if isinstance(value, dict):
            yield from ((field, {key: item}) for key, item in value.items())
        elif value is not None:
            yield field, value


def _written(match: Match) -> str:
    keys = dict(zip(match.__struct_fields__, match.__struct_encode_fields__, strict=True))

    def shown(key: str, wanted: str) -> str:
        is_secret = secrets.is_secret_name(key) and wanted not in ("*", '""')
        return secrets.HIDDEN if is_secret else secrets.strike(wanted, strict=True)

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return "".join(f"{key} = {shown(key, text(item))}" for key, item in value.items())
        return " or ".join(template.as_text(item) or '""' for item in each(value))

    return ", ".join(f"{keys[field]} {text(value)}" for field, value in _clauses(match))


def _found(context: Context, field: str, value: Any) -> str:
    """Describes what the node has in place of the value that a match wants.

    It repeats the matcher's reads for that key, and so raises the error that the matcher caught.
    """
    if field in ("plugin_type", "network_name", "file_name"):
        return _found_in_chain(context, field)
    if field == "link_exists":
        return "" if any(map(context.host.link, context.links(value))) else "there is none"
    if field == "file_exists":
        return "" if any(map(context.host.stat, context.paths(value))) else "there is none"
    if field == "link_holds":
        ((link, within),) = value.items()
        context.expand(within)
        held = [address.cidr for name in context.links(link) for address in context.host.addresses(name)]
        return f"it holds {', '.join(held) or 'no address'}"
    if field == "primary":
        return ""
    key = value if isinstance(value, str) else next(iter(value))
    path = {"config": f"config.{key}", "node_annotation": f"node.annotations[{key}]"}.get(field, key)
    if not (fact := context.fact(path)):
        return "it is not set"
    return f"it is {fact[:80]}" if secrets.is_harmless(path, fact) else "it is another"


def _found_in_chain(context: Context, field: str) -> str:
    if context.cni.unreadable:
        raise context.cni.unreadable.with_traceback(None)
    names = (
        {
            "plugin_type": call.plugin.type,
            "network_name": call.network.name,
            "file_name": posixpath.basename(call.network.file),
        }[field]
        for call in context.cni.chain.calls
    )
    listed = ", ".join(dict.fromkeys(names))
    return f"the node has {listed}" if listed else "no CNI config is selected"
