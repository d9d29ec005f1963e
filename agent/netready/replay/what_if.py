"""Replays a snapshot with profiles or a config that its agent did not have.

A snapshot holds only what the original probes read. A new probe that needs any other read is skipped with the
reason NotRecorded: it never passes, and never fails.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from netready import names
from netready.engine import explaining
from netready.engine.catalog import DropIn
from netready.engine.plan import Plan
from netready.engine.steps import Step
from netready.host.facts import NOT_RECORDED, FileInfo
from netready.host.view import AgentHost, Key
from netready.model import Attachment, Grade, Node, Outcome, Problem, Result, skipped
from netready.probes.daemons.sockets import TARGET_NOT_ALLOWED
from netready.probes.scripts import EXEC_NOT_ALLOWED
from netready.profiles.settings import Settings
from netready.replay import snapshot
from netready.replay.snapshot import Inspection, Recording

# This finds a JSON key whose string value, or whose list's first string, masking.py has turned into x's.
_MASKED = re.compile(r'"([^"\s]+)"\s*:[\s\[]*"[^"\w]*x(?:x|[^"\w])*"')
_MASKED_WHOLE = re.compile(r"\W*+x[x\W]*")
_REFUSALS = (EXEC_NOT_ALLOWED.code, TARGET_NOT_ALLOWED.code)


def run(old: Recording, settings: Settings | None, profiles: Sequence[DropIn]) -> Inspection:
    labels = snapshot.host_of(old).node_labels()
    new = replace(
        old,
        settings=settings.for_labels(labels) if settings else old.settings,
        drop_ins=[*_kept(old.drop_ins, profiles), *profiles],
    )
    new = replace(
        new, reads={**old.reads, AgentHost.withheld.key(): _withheld(old, new), **dict(_clock(new))}
    )
    plan = snapshot.plan_of(new)
    seen = snapshot.run(replace(new, results=dict(_results(old, new, plan))))
    findings = msgspec.structs.replace(
        seen.findings,
        outcomes=(*seen.findings.outcomes, *_undecided(plan)),
        problems=(*seen.findings.problems, *(_unseen_labels(old, settings, labels) if settings else ())),
    )
    return replace(seen, findings=findings)


def _kept(stored: Sequence[DropIn], profiles: Sequence[DropIn]) -> list[DropIn]:
    """Drops the snapshot's profiles that a new one replaces, by name or, if broken, by file name."""
    named = {drop_in.profile.name for drop_in in profiles if drop_in.profile}
    files = {posixpath.basename(drop_in.source) for drop_in in profiles}
    return [
        drop_in
        for drop_in in stored
        if not (drop_in.profile and drop_in.profile.name in named)
        and not (drop_in.error and posixpath.basename(drop_in.source) in files)
    ]


def _withheld(old: Recording, new: Recording) -> frozenset[str]:
    """Lists the facts that the snapshot has masked or left out, so that no new probe trusts their values."""
    kept = snapshot.keys_used(old.settings, old.drop_ins)
    texts = (answer.config if isinstance(answer, Attachment) else answer for answer in old.reads.values())
    masked = {key.lower() for text in texts if isinstance(text, str) for key in _MASKED.findall(text)}
    left_out = snapshot.keys_used(new.settings, new.drop_ins).of_nodes - kept.of_nodes
    if isinstance(node := old.reads.get(AgentHost.node.key()), Node):
        blanked = {key for key, value in node.annotations.items() if _MASKED_WHOLE.fullmatch(value)}
        left_out |= {key for key in blanked if key.lower() not in kept.in_matches}
    else:
        left_out = frozenset()
    return frozenset(
        [
            *(f"config.{key}" for key in masked - kept.in_matches),
            *(f"{part}.{key.lower()}" for part in ("labels", "annotations") for key in left_out),
        ]
    )


def _clock(new: Recording) -> Iterator[tuple[Key, bool]]:
    """Works out for each file probe's maxAge whether the file was too old when the snapshot was taken."""
    probes = snapshot.probes_by_name(new.settings, new.drop_ins).values()
    ages = {age for probe in probes if (age := getattr(getattr(probe, "file", None), "max_age", None))}
    written = (answer.modified for answer in new.reads.values() if isinstance(answer, FileInfo))
    for moment in (modified + age for modified in written for age in ages):
        if (key := AgentHost.reached.key(moment)) not in new.reads:
            yield key, new.taken_at >= moment


def _results(old: Recording, new: Recording, plan: Plan) -> Iterator[tuple[str, Result]]:
    """Yields the stored results that are still valid under the new profiles and settings.

    A snapshot stores the result of each probe that ran a command, made a request or met a secret. A command
    or request cannot be repeated, so its probe is skipped if the stored result is no longer valid.
    """
    was = snapshot.probes_by_name(old.settings, old.drop_ins)
    now = snapshot.probes_by_name(new.settings, new.drop_ins)
    only_warned = {step.name for step in snapshot.plan_of(old).steps if step.warn_only}

    def why_not(step: Step, stored: Result | None) -> str:
        if stored is None or stored.blocked_by:
            return "it was not run"
        probe = now.get(step.stem)
        if probe and probe is not was.get(step.stem) and snapshot.digest(probe) != old.digests.get(step.stem):
            return "it has changed since" if old.digests else "it may have changed since"
        if step.name in only_warned and not step.warn_only and stored.grade is not Grade.PASS:
            return "it could only warn then"
        return "it had other rights then" if _rights_matter(stored, old.settings, new.settings) else ""

    for step in plan.steps:
        if not (cause := why_not(step, old.results.get(step.name))):
            yield step.name, old.results[step.name]
        elif step.opaque:
            message = f"the snapshot does not hold the answer to {step.name}: {cause}"
            yield step.name, skipped(message, NOT_RECORDED)


def _rights_matter(stored: Result, old: Settings, new: Settings) -> bool:
    """Says whether a change of allowTargets or allowHostExec could change the stored result."""

    def rights(settings: Settings) -> set[object]:
        return {*settings.probes.allow_targets, *[True] * settings.probes.allow_host_exec}

    return rights(old) != rights(new) if stored.reason in _REFUSALS else not rights(old) <= rights(new)


def _undecided(plan: Plan) -> Iterator[Outcome]:
    """Reports as skipped each probe whose `match`, `when` or `unless` needs a read that the snapshot lacks.

    The plan leaves such a probe out silently, which would look as if the probe did not apply.
    """
    for profile in explaining.of_all(plan):
        for account in profile.probes:
            if account.unrecorded and not account.runs:
                result = skipped(f"it is not known whether it applies; {account.why}", NOT_RECORDED)
                yield Outcome(account.name, f"{names.PREFIX}{account.probe.condition}", result)


def _unseen_labels(old: Recording, settings: Settings, labels: dict[str, str]) -> Iterator[Problem]:
    known = snapshot.keys_used(old.settings, old.drop_ins).of_nodes.union(labels)
    for key, selected in (("pools", settings.pools), ("networks", settings.networks)):
        for section in selected:
            for label in sorted(section.node_selector.keys() - known):
                message = (
                    f"{key}: {section.name} is left out, as the snapshot does not hold the label {label}"
                )
                yield Problem(old.source, message)
