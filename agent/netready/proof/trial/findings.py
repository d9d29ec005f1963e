"""Compares a trial pod's survey with the canary's, and puts the result into words."""

from collections.abc import Sequence
from typing import get_args

from netready.model import Result, family_of
from netready.proof.reports import Phase, new_pod_reason
from netready.proof.surveys import CHECK_WORDS, CanaryView, Check, Checks, Survey
from netready.util.text import listed


def working_checks(trial: Survey) -> Checks:
    return tuple(check for check in get_args(Check) if trial.works(check))


def failing_alone(trial: Survey, canary: CanaryView) -> Checks:
    """Returns the checks that fail for the trial pod, and that nothing about the canary explains."""
    ours, has_canary = canary.survey, canary.phase == "reporting"
    is_slight = sum(path.state == "lossy" for path in trial.paths) * 2 >= len(trial.paths)
    families = set(map(family_of, trial.addresses))
    lost = [family for family in families if trial.works("out", family) is False and not is_slight]
    alone: dict[Check, bool] = {
        "from-node": not has_canary or bool(ours.works("from-node")),
        "in": bool(canary.heard) and not canary.blame.charge("in"),
    }
    # If neither pod reaches its peers, that explains their other failures. The canary tries Services and DNS
    # less often than its peers, so it may not have seen those fail yet.
    if not any(ours.works("out", family) is False for family in lost):
        # A cluster may lack DNS or Services, on purpose or during an outage. So the trial pod's failure to
        # use them counts only if the canary can.
        alone |= {
            "new-service": ours.works("service") is not False,
            "service": bool(ours.works("service")),
            "dns": bool(ours.works("dns")),
            "external": bool(ours.works("external")),
        }
    found = [check for check, is_alone in alone.items() if is_alone and trial.works(check) is False]
    if any(not has_canary or ours.works("out", family) for family in lost):
        found.insert(0, "out")
    return tuple(found)


def describe(trial: Survey, confirmed: Sequence[Result], fails_alone: Checks) -> tuple[Phase, str, str]:
    """Returns the trial's phase, message and reason. `confirmed` has the canary's failures that it shares."""
    outcomes = {_with_direction(check): bool(found.works) for check, found in trial.checks.items()}
    for path in trial.paths:
        outcomes[f"to {path.peer}"] = outcomes.get(f"to {path.peer}", True) and path.state == "ok"
    working, failing = ([name for name in outcomes if outcomes[name] is wanted] for wanted in (True, False))
    message = "the trial pod got a network"
    for heading, found in (("work", working), ("fail", failing)):
        message += f"; connections {heading} {listed(found, 8)}" * bool(found)
    if confirmed:
        return "failed", message, confirmed[0].reason
    if fails_alone:
        return "failed", message, new_pod_reason(fails_alone)
    # A trial passes even if DNS fails, because a cluster may have no DNS. A DNS fault that is this node's own
    # has already made the trial fail.
    return "inconclusive" if set(failing) - {_with_direction("dns")} else "passed", message, ""


def _with_direction(check: Check) -> str:
    words = CHECK_WORDS[check]
    return words.removeprefix("connections ") if check in ("out", "in", "from-node") else f"to {words}"
