"""Plays a scenario out in time: reports arrive late, the controller charges, and each agent judges its node.

The trial pod always fails as the canary does, which is the worst case for a healthy node.
"""

import random
from types import SimpleNamespace
from typing import NamedTuple

import msgspec

from netready import names
from netready.controller import blame, peers
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.engine.formats import SettingsFormat
from netready.host.facts import Unreadable
from netready.kube import pacing
from netready.model import Findings, Node, Outcome, passed
from netready.names import Condition
from netready.policy.conditions import Judgement, judge
from netready.policy.damping import Now
from netready.policy.sampling import Candidate
from netready.probes.packets import canary, services
from netready.proof.reports import TrialView
from netready.proof.surveys import Blame, CanaryView, caller_name
from netready.util.timetext import timestamp
from simulation.scenario import healthy_report

SETTINGS = SettingsFormat()
_START = 1e9
_STEP, _LENGTH = 3, 48
# A path's fault shows within the first of these times, and one of DNS within the second.
_PATH_LAG, _DNS_LAG = (2, 7), (5, 15)
_TRIAL = TrialView(confirmed=("canary/peers", "canary/dns"))
_HEALTHY = judge(
    Judgement(),
    Findings((Outcome("canary/peers", Condition.CONNECTIVITY, passed("")),)),
    SETTINGS,
    Now(-1, -1),
)


class Outcomes(NamedTuple):
    gated: set
    wrongly_gated: set
    missed: set


def _node(scenario, name):
    ready_at = timestamp(_START - (10 if name in scenario.new else 86400))
    sample = msgspec.json.encode(scenario.samples[name]).decode()
    return {
        "metadata": {"name": name, "labels": {}, "annotations": {names.PEERS_ANNOTATION: sample}},
        "status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": ready_at}]},
        peers.CANDIDATE: Candidate(name),
        blame.REPORT: healthy_report(name),
    }


def _no_route(_):
    raise Unreadable("NotRecorded", "")


def _findings(view):
    host = SimpleNamespace(
        canary=lambda: view,
        has_trials=lambda: True,
        trial=lambda: _TRIAL,
        published=lambda _: None,
        route=_no_route,
    )
    context = SimpleNamespace(host=host, serving_peers=lambda: [Node("peer")])
    results = {
        "canary/peers": canary.peers_reached(context, "canary/peers", 4),
        "canary/dns": services.dependency(context, "canary/dns", "dns"),
    }
    return Findings(tuple(Outcome(name, Condition.CONNECTIVITY, found) for name, found in results.items()))


def play(scenario):
    draw, nodes = random.Random(scenario.seed), {name: _node(scenario, name) for name in scenario.names}
    jitter = pacing.WIDE_JITTER.longest(len(nodes), SETTINGS.timing.fail_after)
    lag = _DNS_LAG if scenario.kind == "dns" else _PATH_LAG
    sees_at = {name: draw.uniform(*lag) for name in nodes if name not in scenario.dead}
    reports_at = {name: at + draw.uniform(0, jitter) for name, at in sees_at.items()}
    watchers = {}
    for name in sees_at:
        for peer in scenario.samples[name].peers:
            watchers.setdefault(peer, []).append(name)

    blames, history, waits, due, heard_at = {}, [], {}, 0, {}
    for second in range(0, _LENGTH + round(jitter * 2), _STEP):
        arrived = [name for name, at in reports_at.items() if second - _STEP < at <= second]
        for name in arrived:
            nodes[name][blame.REPORT] = scenario.report(name)
        if arrived or second >= due:
            fleet = Fleet(Now(second, _START + second), SETTINGS, nodes=nodes, heard_at=heard_at, waits=waits)
            blame.decide(fleet, plan := FleetPlan(fleet))
            waits, due, blames = plan.waits, plan.due, dict(blames)
            for name, edit in plan.edits.items():
                if called_at := edit.annotations.get(names.ROLL_CALL_ANNOTATION):
                    if name in scenario.dead:
                        nodes[name]["metadata"]["annotations"][names.ROLL_CALL_ANNOTATION] = called_at
                    else:
                        heard_at[name], due = second + 1, second
                if names.BLAME_ANNOTATION not in edit.annotations:
                    continue
                text = nodes[name]["metadata"]["annotations"][names.BLAME_ANNOTATION] = (
                    edit.annotations[names.BLAME_ANNOTATION] or ""
                )
                blames[name] = msgspec.json.decode(text or "{}", type=Blame)
        history.append((second, blames))

    # Only a node that has been charged can be gated, which tests/unit/probes/test_connectivity.py shows.
    charged = {name for _, found in history for name, one in found.items() if one.charges} & sees_at.keys()
    gated = {
        name for name in charged if _is_gated(scenario, name, sees_at[name], watchers.get(name, ()), history)
    }
    return Outcomes(gated, gated - scenario.broken - {scenario.liar}, scenario.detectable - gated)


def _is_gated(scenario, name, sees_at, watchers, history):
    survey, judgement, known = scenario.survey(name), _HEALTHY, {}
    heard = tuple(
        caller_name(peer, 4)
        for peer in watchers
        if scenario.state(peer, name) in ("ok", "lossy", "very-lossy")
    )
    for second, blames in history:
        if second >= sees_at:
            found = blames.get(name, Blame())
            if id(found) not in known:
                known[id(found)] = found, _findings(CanaryView("reporting", survey, found, heard))
            judgement = judge(judgement, known[id(found)][1], SETTINGS, Now(second, second))
            if judgement.ready is False:
                return True
    return False
