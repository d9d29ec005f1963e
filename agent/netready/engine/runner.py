"""Runs the plan. A probe runs again only when something that it read has changed."""

import asyncio
import logging
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from netready.engine import overruling
from netready.engine.catalog import Catalog
from netready.engine.labelled import Softener
from netready.engine.plan import Plan, make_plan
from netready.engine.steps import Step
from netready.host.cache import ReadCache
from netready.host.facts import Pending, Unreadable, result_of_error
from netready.host.view import AgentHost
from netready.model import (
    PENDING,
    PREREQUISITE_FAILED,
    Findings,
    Grade,
    Outcome,
    Result,
    skipped,
    unknown,
    untested,
    without_secrets,
)
from netready.names import Condition
from netready.probes import remedies
from netready.probes.context import Context, Done
from netready.probes.registry import RISKS
from netready.profiles.settings import Settings
from netready.profiles.template import MissingFact
from netready.util.secrets import Secrets

log = logging.getLogger(__name__)

_CORE_CONDITIONS = frozenset(Condition)
_WAITING = unknown(PENDING, "waiting for a first answer")
_CIRCULAR = unknown("PrerequisiteCycle", "its prerequisites go in a circle")
# Profiles can require each other's probes. Without this limit, a long chain of prerequisites could overflow
# the stack.
_LONGEST_CHAIN = 100
_TOO_DEEP = unknown("PrerequisiteCycle", f"its prerequisites form a chain of more than {_LONGEST_CHAIN}")


class Engine:
    def __init__(
        self,
        cache: ReadCache,
        settings: Callable[[AgentHost], Settings],
        catalog: Catalog,
        recorded: Mapping[str, Result] | None = None,
    ) -> None:
        self._settings = settings
        self._cache = cache
        self._host = AgentHost(cache)
        self._catalog = catalog
        self._recorded = recorded or {}
        self._previous: dict[str, Result] = {}
        self._seconds: dict[str, float] = {}
        # `_met_secret` says for each probe whether its last run handled a secret. A snapshot holds no
        # secrets, so a replay could not run those probes again, and the snapshot stores their results.
        self._met_secret: dict[str, bool] = {}

    def evaluate(self) -> Findings:
        return self._cache.derive_all(self._evaluate)

    async def settle(self, answered: asyncio.Event) -> Findings:
        """Runs the probes until every slow read has answered, and returns the findings.

        The read cache must set the event `answered` on each change.
        """
        while (findings := self.evaluate()) and self._cache.waiting:
            await answered.wait()
            answered.clear()
        return findings

    def durations(self) -> dict[str, float]:
        return {name: own + self._cache.slowest_read(("probe", name)) for name, own in self._seconds.items()}

    def run_times(self, findings: Findings) -> dict[str, float]:
        """Returns when each failing probe's oldest command or request ran, or infinity if it makes none."""
        failing = (outcome.name for outcome in findings.outcomes if outcome.result.grade is Grade.FAIL)
        return {name: self._cache.ran_at(("probe", name)) for name in failing}

    def rerun(self, probe: str, after: float) -> None:
        self._cache.rerun(("probe", probe), after)

    def opaque_results(self) -> dict[str, Result]:
        """Returns the results of the probes that run a command, make a request or handle a secret."""
        outcomes = self.evaluate().outcomes
        opaque = {step.name for step in self.plan().steps if step.opaque or self._met_secret.get(step.name)}
        results = {outcome.name: outcome.result for outcome in outcomes if outcome.name in opaque}
        # A snapshot stores each result as it was before a trial pod overruled it, because a replay applies
        # the overruling again.
        return {name: self._previous.get(name, result) for name, result in results.items()}

    def start_afresh(self) -> None:
        """Forgets the last results. The agent calls this when its Node first appears or is replaced."""
        self._previous = {}

    def plan(self) -> Plan:
        def work() -> Plan:
            settings = self._settings(self._host)
            available = self._catalog.profiles(self._host)
            return make_plan(self._host, settings, available, self._catalog.drop_ins)

        return self._cache.derive("plan", work)

    def _evaluate(self) -> Findings:
        plan = self.plan()
        # `found` holds each probe's own result. In `results`, a failure that a trial pod has overruled is a
        # warning.
        found: dict[str, Result] = {}
        results: dict[str, Result] = {}
        by_stem: dict[str, list[Step]] = defaultdict(list)
        for step in plan.steps:
            by_stem[step.stem].append(step)
        soften_labelled = Softener()

        def result_of(step: Step, depth: int = 0) -> Result:
            if step.name in results:
                return results[step.name]
            if depth > _LONGEST_CHAIN:
                return _TOO_DEEP
            # Until a probe has run, its result is the error for circular prerequisites. A probe that requires
            # itself, directly or not, then gets that error instead of recursing for ever.
            results[step.name] = _CIRCULAR
            prerequisites = [
                (other, result_of(other, depth + 1))
                for stem in step.requires
                for other in by_stem[stem]
                if _same_family(other, step)
            ]
            result = (
                _blocked(prerequisites) or _skipped_after_overruling(step, prerequisites) or self._run(step)
            )
            # While a slow read is under way, the probe keeps its last result.
            if result is _WAITING:
                result = self._previous.get(step.name, _WAITING)
            result = _softened(result) if step.warn_only else result
            found[step.name] = result = soften_labelled(result) if step.labelled else result
            if step.overruled_by != "nothing" and result.grade is Grade.FAIL:
                result = overruling.applied(step.name, result, self._host.trial().overruled)
            results[step.name] = result
            return result

        outcomes = _with_likely_cause([_outcome(step, result_of(step)) for step in plan.steps])
        self._previous = {name: result for name, result in found.items() if not result.blocked_by}
        self._seconds = {name: self._seconds[name] for name in results if name in self._seconds}
        self._met_secret = {name: met for name, met in self._met_secret.items() if met and name in results}
        return Findings(outcomes, plan.cni, plan.families, tuple(plan.problems), plan.unloaded, plan.disabled)

    def _run(self, step: Step) -> Result:
        def work() -> Result:
            # Asking for the plan here makes the cache run the probe again whenever the plan changes.
            plan = self.plan()
            started = time.perf_counter()
            result = self._recorded.get(step.name) or self._run_probe(step, plan.context)
            self._seconds[step.name] = time.perf_counter() - started
            return result

        return self._cache.derive(("probe", step.name), work)

    def _run_probe(self, step: Step, context: Context) -> Result:
        """Runs a probe and redacts secrets from its result, so that no later layer has to."""
        context.handled.clear()
        found = remedies.with_pod_commands(_guarded(step, context), step.stem.partition("/")[0], context)
        result = without_secrets(found, _secrets_for(step, context))
        self._met_secret[step.name] = result is not found or bool(context.handled.facts)
        return result


def _secrets_for(step: Step, context: Context) -> Secrets:
    # The author of a labelled ConfigMap could guess a secret of the CNI config and put it in a message.
    # Redacting it from that message would confirm the guess, so the config's secrets are not redacted from
    # such a probe's result.
    return context.handled if step.labelled else Secrets(context.cni.secrets, context.handled)


def _outcome(step: Step, result: Result) -> Outcome:
    doubts = result.grade is Grade.WARN and result.reason not in RISKS and not result.overruled_at
    # A probe that may only warn cannot make a condition False, so its passing must not make the condition
    # True either. The exception is a secondary network's condition, because pods select on that network's
    # label, and the operator may have given it only probes that warn.
    if not step.vouches or (step.warn_only and step.condition in _CORE_CONDITIONS):
        result = untested(result)
    return Outcome(
        step.name,
        step.condition,
        result,
        step.family,
        step.liveness,
        step.overruled_by,
        doubts,
        step.fail_after,
        step.origin,
    )


def _with_likely_cause(outcomes: list[Outcome]) -> tuple[Outcome, ...]:
    """Adds a likely cause and its remedy to each failure that the canary or a trial pod has found.

    A failed connection does not show what is wrong, but a probe that finds a missing route or link does.
    """
    findings = (
        outcome
        for outcome in outcomes
        if outcome.condition in _CORE_CONDITIONS - {Condition.CONNECTIVITY, Condition.IPAM}
        and (outcome.result.grade is Grade.FAIL or outcome.result.overruled_at or outcome.doubts)
    )
    causes = sorted(findings, key=lambda outcome: outcome.result.grade is not Grade.FAIL)

    def explained(outcome: Outcome) -> Outcome:
        result = outcome.result
        if not result.check or result.grade is not Grade.FAIL:
            return outcome
        cause = next((cause for cause in causes if _same_family(cause, outcome)), None)
        if cause is None:
            return outcome
        message = (
            f"{result.message}; the likely cause, found by the probe {cause.name}: {cause.result.message}"
        )
        remedy = cause.result.remedy or result.remedy
        return replace(outcome, result=replace(result, message=message, remedy=remedy))

    return tuple(map(explained, outcomes))


def _skipped_after_overruling(step: Step, prerequisites: list[tuple[Step, Result]]) -> Result | None:
    """Returns a skipped result if a trial pod has overruled the probe's prerequisite, or else None.

    The probe would only be wrong in the same way as its prerequisite.
    """
    for other, result in prerequisites:
        if result.overruled_at and overruling.covers(other.overruled_by, step.overruled_by):
            return skipped(f"not judged, as a trial pod has overruled the probe {other.name}")
    return None


def _same_family(other: Step | Outcome, step: Step | Outcome) -> bool:
    return None in (other.family, step.family) or other.family == step.family


def _blocked(prerequisites: list[tuple[Step, Result]]) -> Result | None:
    """Returns the result of a probe that its prerequisites keep from running, or None if it may run."""
    for grade in (Grade.FAIL, Grade.UNKNOWN, Grade.SKIPPED):
        for step, result in prerequisites:
            if result.grade is not grade:
                continue
            if result is _WAITING or result.reason == PREREQUISITE_FAILED:
                return result
            if grade is Grade.SKIPPED:
                return skipped(result.message, result.reason)
            reason = PREREQUISITE_FAILED if grade is Grade.FAIL else result.reason
            message = f"not judged, as {step.name} says: {result.message}"
            return replace(unknown(reason, message, prerequisite=step.name), blocked_by=step.name)
    return None


def _softened(result: Result) -> Result:
    """Keeps a probe that may only warn from making its condition False or Unknown."""
    if result.grade is Grade.UNKNOWN and result.blocked_by:
        return skipped(result.message, result.reason)
    if result.grade in (Grade.FAIL, Grade.UNKNOWN) and result is not _WAITING:
        return replace(result, grade=Grade.WARN)
    return result


def _guarded(step: Step, context: Context) -> Result:
    """Runs a probe. A crash makes that probe Unknown with the error in its message, and spares the rest."""
    try:
        return step.run()
    except Done as done:
        return done.result
    except Pending:
        return _WAITING
    except MissingFact as error:
        return skipped(f"this node has no {error}", "FactMissing")
    except Exception as error:
        if log.isEnabledFor(logging.DEBUG):
            said = str(error) if isinstance(error, Unreadable) else traceback.format_exc()
            log.debug("probe %s raised: %s", step.name, _secrets_for(step, context).strike(said))
        return result_of_error(error)
