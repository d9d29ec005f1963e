"""Which nodes get the start-up taint from the controller, and that it never fights their agents."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netready import names
from netready.controller import startup
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.policy import gates
from netready.policy.budget import Slot
from netready.policy.node import Opening, is_ready, taints_of
from netready.util.timetext import timestamp
from unit.controller.support import agent_daemon_set, applied, node
from unit.support import at, judged, settings_of

KEY, OTHER_KEY = names.STARTUP_TAINT, "startup-taint.cluster-autoscaler.kubernetes.io/netready"
NOW = at(1000)
SETTINGS = settings_of(
    {
        "taints": {"startupKeys": [OTHER_KEY]},
        "pools": [{"name": "watched", "nodeSelector": {"pool": "watched"}, "taints": {"enabled": False}}],
    }
)
OPEN, CLOSED = (
    {names.OPEN_FOR_ANNOTATION: str(Opening(NOW.wall + 20, "Pod a/b", is_open))} for is_open in (True, False)
)


def member(name, ready="True", ago=0, verdict="True", annotations=None, **more):
    conditions = {names.POD_NETWORK_READY: (verdict, "Probed")}
    annotations = {names.WAS_READY_ANNOTATION: "true"} | (annotations or {})
    built = node(name, ready, conditions=conditions, annotations=annotations, **more)
    built["status"]["conditions"][0]["lastTransitionTime"] = timestamp(NOW.wall - ago)
    return built


def override(seconds):
    return {names.OVERRIDE_ANNOTATION: timestamp(NOW.wall + seconds)}


def fleet_of(*nodes, **changes):
    by_name = {one["metadata"]["name"]: one for one in nodes}
    return replace(Fleet(NOW, SETTINGS, nodes=by_name, agent_daemon_sets=[agent_daemon_set()]), **changes)


def planned(fleet):
    plan = FleetPlan(fleet)
    startup.decide(fleet, plan)
    return plan


def after(seconds, fleet):
    return applied(planned(applied(planned(fleet), seconds)))


def changed(fleet, *nodes):
    return replace(fleet, nodes={**fleet.nodes, **fleet_of(*nodes).nodes})


def gated(fleet):
    return {
        name: taint["effect"]
        for name, found in fleet.nodes.items()
        for taint in taints_of(found)
        if taint["key"] == fleet.startup_key
    }


@pytest.mark.parametrize(
    ("traits", "is_gated"),
    [
        ({}, True),
        ({"labels": {"pool": "watched"}}, False),
        ({"annotations": override(60)}, False),
        ({"annotations": override(-10)}, False),
        ({"annotations": override(-60)}, True),
        ({"annotations": {names.WAS_READY_ANNOTATION: "false"}}, False),
        ({"labels": {"karpenter.sh/nodepool": "a"}}, False),
        ({"labels": {"karpenter.sh/nodepool": "a", "karpenter.sh/initialized": "true"}}, True),
    ],
    ids=str,
)
def test_a_not_ready_node_is_gated_at_once_unless_it_is_exempt(traits, is_gated):
    plan = planned(fleet_of(member("a", "False", **traits)))
    assert gated(applied(plan)) == ({"a": "NoSchedule"} if is_gated else {})
    assert [one.reason for one in plan.edits["a"].decisions] == ["StartupTaintAdded"] * is_gated


def test_no_taint_is_added_that_nothing_would_lift():
    intolerant = agent_daemon_set()
    intolerant["spec"]["template"]["spec"]["tolerations"] = [{"key": "netready/cni", "operator": "Exists"}]
    for changes in (
        {"agent_daemon_sets": []},
        {"agent_daemon_sets": [agent_daemon_set(dry_run=True)]},
        {"agent_daemon_sets": [agent_daemon_set(node_selector={"a": "b"})]},
        {"agent_daemon_sets": [intolerant]},
        {"startup_key": "example.com/unlisted"},
        {"startup_key": ""},
    ):
        assert not planned(fleet_of(member("a", "False"), **changes)).edits
    assert planned(fleet_of(member("a", "False"), startup_key=OTHER_KEY)).edits["a"].taints == {
        OTHER_KEY: "NoSchedule"
    }


def test_a_node_is_gated_when_its_override_has_ended():
    plan = planned(fleet_of(member("a", "False", annotations=override(60))))
    assert gated(after(plan.due - NOW.steady, plan.fleet)) == {"a": "NoSchedule"}


@pytest.mark.parametrize(
    ("unknown_for", "ready", "count"),
    [
        pytest.param([0], 0, 1, id="the only node"),
        pytest.param([0], 1, 1, id="one of two"),
        pytest.param([0, 10], 2, 2, id="half"),
        pytest.param([0, 10], 1, 0, id="most"),
        pytest.param([0, 1000, 2000, 3000], 1, 4, id="most, one by one"),
        pytest.param([0, 10, 1000, 2000], 1, 2, id="most of those that were up"),
    ],
)
def test_unknown_nodes_are_gated_unless_most_went_together(unknown_for, ready, count):
    nodes = [member(f"down-{ago}", "Unknown", ago) for ago in unknown_for]
    fleet = fleet_of(*nodes, *(member(f"up-{serial}") for serial in range(ready)))
    assert not planned(fleet).edits
    assert len(gated(after(startup.PATIENCE, fleet))) == count


def test_an_outage_frees_its_first_nodes_and_gates_only_those_that_do_not_return():
    first = member("first", "Unknown"), member("broken", "Unknown", verdict="False")
    fleet = after(startup.PATIENCE, fleet_of(*first, member("late"), member("dead"), member("up")))
    assert set(gated(fleet)) == {"first", "broken"}
    fleet = after(600, changed(fleet, member("late", "Unknown", -10), member("dead", "Unknown", -10)))
    assert set(gated(fleet)) == {"broken"}
    fleet = after(20, changed(fleet, member("first"), member("broken")))
    assert not gated(fleet)
    assert set(gated(after(10, changed(fleet, member("late"))))) == {"dead"}


def test_an_open_node_stays_open_and_is_closed_without_its_agent():
    fleet = after(0, fleet_of(member("a", "False", annotations=OPEN)))
    assert gated(fleet) == {"a": "PreferNoSchedule"}
    for start, annotations, effect in (
        (fleet, CLOSED, "NoSchedule"),
        (fleet_of(member("a", "False")), OPEN, "PreferNoSchedule"),
    ):
        plan = FleetPlan(start)
        plan.edits["a"].annotations |= annotations
        startup.decide(start, plan)
        assert gated(applied(plan)) == {"a": effect}


@pytest.mark.parametrize("ready_by_then", ["False", "True"])
def test_a_taint_that_no_agent_softens_is_softened_and_hardened_again(ready_by_then):
    fleet = fleet_of(member("a", "False", annotations=OPEN, taints={KEY: "NoSchedule"}))
    assert gated(after(startup.TIME_TO_FOLLOW - 1, fleet)) == {"a": "NoSchedule"}
    fleet = after(startup.TIME_TO_FOLLOW, fleet)
    assert gated(fleet) == {"a": "PreferNoSchedule"}
    closed = member("a", ready_by_then, annotations=CLOSED, taints={KEY: "PreferNoSchedule"})
    assert gated(after(startup.TIME_TO_FOLLOW, changed(fleet, closed))) == {"a": "NoSchedule"}


def test_a_taint_that_a_live_agent_hardens_again_is_left_hard():
    hard = member("a", "False", annotations=OPEN, taints={KEY: "NoSchedule"})
    fleet = applied(planned(after(startup.TIME_TO_FOLLOW, fleet_of(hard))))
    assert gated(after(startup.TIME_TO_FOLLOW, changed(fleet, hard))) == {"a": "NoSchedule"}


_TRAITS = st.fixed_dictionaries(
    {
        "ready": st.sampled_from(["True", "False", "Unknown", "Unknown"]),
        "ago": st.sampled_from([0, 50, 100, 1000]),
        "verdict": st.sampled_from(["True", "False", "Unknown"]),
        "labels": st.sampled_from([{}, {}, {"pool": "watched"}]),
        "annotations": st.sampled_from(
            [{}, {}, OPEN, CLOSED, override(600), {"netready/was-ready": "false"}]
        ),
        "taints": st.dictionaries(
            st.sampled_from([KEY, "example.com/theirs"]),
            st.sampled_from(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
        ),
    }
)


@given(st.lists(_TRAITS, min_size=1, max_size=6), st.sampled_from(["pass", "fail", "unknown"]))
def test_the_duty_settles_and_no_agent_undoes_it(traits, grade):
    before = fleet_of(*(member(str(serial), **one) for serial, one in enumerate(traits)))
    fleet = after(startup.PATIENCE, before)
    assert not planned(fleet).edits
    assert not planned(applied(planned(replace(fleet, waits={})), startup.PATIENCE)).edits
    for (name, found), was in zip(fleet.nodes.items(), traits, strict=True):
        effects = {taint["key"]: taint["effect"] for taint in taints_of(found)}
        is_exempt = was["labels"] or was["annotations"] not in ({}, OPEN, CLOSED)
        if is_ready(found) or is_exempt or was["taints"].get(KEY) == "NoExecute":
            assert effects == was["taints"]
            continue
        assert effects.get("example.com/theirs") == was["taints"].get("example.com/theirs")
        assert KEY in effects or was["ready"] == "Unknown"
        if KEY in effects and effects != was["taints"]:
            assert effects[KEY] == ("PreferNoSchedule" if was["annotations"] == OPEN else "NoSchedule")
            agent = gates.decide(found, judged(ROUTES=grade), SETTINGS, Slot.HELD, fleet.now)
            assert not agent.lift_startup
            assert {"key": KEY, "effect": gated(fleet)[name]} in agent.taints
