"""Properties of the policy, over random Nodes, verdicts and settings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netready.engine.formats import SettingsFormat
from netready.model import Findings, Outcome
from netready.names import SCOPES, Condition
from netready.policy.budget import Readiness, Slot
from netready.policy.conditions import Judgement, judge
from netready.policy.gates import decide
from netready.policy.node import override_until
from netready.policy.node_status import Extras, status_patch
from netready.policy.resuming import resume
from netready.util.timetext import timestamp
from unit.support import RESULTS, at, findings, judged, node_object, published, settings_of

RUNTIME = ["netready/host", "netready/cni", "netready/datapath", "example.com/cni"]
FOREIGN = [
    "node.kubernetes.io/not-ready",
    "dedicated",
    "netready.example.com/x",
    "node.cilium.io/agent-not-ready",
]
LABEL, SUSPECT = "netready/pod-network", "netready/suspect"

taints = st.lists(
    st.fixed_dictionaries(
        {
            "key": st.sampled_from(
                [*RUNTIME, *FOREIGN, SUSPECT, "netready/starting", "netready/retired", "example.com/new"]
            ),
            "effect": st.sampled_from(["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]),
        },
        optional={"value": st.just("x")},
    ),
    unique_by=lambda taint: (taint["key"], taint["effect"]),
)
nodes = st.builds(
    node_object,
    taints,
    st.dictionaries(st.sampled_from([LABEL, "netready/retired", "zone"]), st.just("ready")),
    st.sampled_from(
        [None, {"netready/override-until": timestamp(at(60).wall)}, {"netready/override-until": "soon"}]
    ),
    st.just([{"type": "Ready", "status": "True"}, {"type": "netready/Retired", "status": "True"}]),
)
grades = st.fixed_dictionaries(
    {one.name: st.sampled_from(["pass", "pass", "warn", "fail", "unknown", "skipped"]) for one in Condition}
)
judgements = grades.map(lambda chosen: judged(**chosen))
settings = st.fixed_dictionaries(
    {},
    optional={
        "enabled": st.booleans(),
        "keys": st.just({"cni": "example.com/cni"}),
        "startupKeys": st.just(["example.com/new"]),
    },
).map(lambda section: settings_of({"taints": section}))
slots = st.sampled_from(Slot)


def keys(listed):
    return {taint["key"] for taint in listed}


def applied(node, judgement, chosen, slot):
    return published(node, judgement, decide(node, judgement, chosen, slot, at(1)), at(1))


@given(nodes, judgements, settings, slots)
def test_a_second_round_writes_nothing(node, judgement, chosen, slot):
    once = applied(node, judgement, chosen, slot)
    gates = decide(once, judgement, chosen, slot, at(2))
    assert (gates.taints, gates.lift_startup) == (once["spec"]["taints"], ())
    assert gates.records == {}
    assert status_patch(once, judgement, gates, Extras("boot"), at(2), heartbeat=False) is None


@given(nodes, judgements, settings, slots)
def test_what_is_not_ours_is_never_touched(node, judgement, chosen, slot):
    named = {*chosen.taints.keys.by_scope().values(), *chosen.taints.startup_keys}

    def foreign(one):
        return (
            [
                t
                for t in one["spec"]["taints"]
                if not t["key"].startswith("netready/") and t["key"] not in named
            ],
            (one["metadata"]["labels"] or {}).get("zone"),
            (one["metadata"]["annotations"] or {}).get("netready/override-until"),
            [c for c in one["status"]["conditions"] if not c["type"].startswith("netready/")],
        )

    assert foreign(applied(node, judgement, chosen, slot)) == foreign(node)


@given(st.sets(st.sampled_from(RUNTIME[:3] + FOREIGN + ["netready/starting"])), st.booleans(), slots)
def test_unknown_changes_no_taint(present, labelled, slot):
    node = node_object(sorted(present), {LABEL: "ready"} if labelled else {})
    unknown = findings(**{one.name: "unknown" for one in Condition})
    after = applied(
        node,
        judge(resume(node, "boot", SettingsFormat(), at(0)), unknown, SettingsFormat(), at(0)),
        SettingsFormat(),
        slot,
    )
    assert after["spec"] == node["spec"]
    assert (LABEL in after["metadata"]["labels"]) == (labelled and present.isdisjoint(RUNTIME))


@given(nodes, judgements, settings, slots)
def test_a_new_taint_needs_a_false_condition_and_a_slot_and_never_evicts(node, judgement, chosen, slot):
    before = node["spec"]["taints"]
    after = applied(node, judgement, chosen, slot)["spec"]["taints"]
    after = [taint for taint in after if taint != {"key": SUSPECT, "effect": "PreferNoSchedule"}]
    assert all(
        taint == {"key": taint["key"], "effect": "NoSchedule"} for taint in after if taint not in before
    )
    assert keys(after) - keys(before) <= set(chosen.taints.keys.by_scope().values())
    for scope, key in chosen.taints.keys.by_scope().items():
        if key in keys(after) and keys(before).isdisjoint({key, f"netready/{scope}"}):
            assert "False" in [judgement.status(condition) for condition in SCOPES[scope]]
            assert slot is Slot.HELD and chosen.taints.enabled
            assert keys(before).isdisjoint(chosen.taints.all_startup_keys)


@given(nodes, settings, slots)
def test_a_ready_node_is_left_with_nothing_of_ours_but_the_label(node, chosen, slot):
    after = applied(node, judged(), chosen, slot)
    assert not [key for key in keys(after["spec"]["taints"]) if key.startswith("netready/")]
    assert [key for key in after["metadata"]["labels"] if key.startswith("netready/")] == [LABEL]
    assert "netready/Retired" not in [one["type"] for one in after["status"]["conditions"]]


def test_the_budget_holds_the_label_with_the_taint():
    gates = decide(
        node_object(labels={LABEL: "ready"}), judged(ROUTES="fail"), SettingsFormat(), Slot.REFUSED, at(1)
    )
    assert gates.taints == [{"key": SUSPECT, "effect": "PreferNoSchedule"}]
    assert (gates.held_back, gates.labels) == (("netready/datapath",), {LABEL: "ready"})


@pytest.mark.parametrize("suffix", ["", "; not tainted: held back by the fleet budget"])
def test_being_held_back_is_read_from_what_earlier_agents_stored(suffix):
    name, node = "netready/PodNetworkReady", node_object()
    stored = {"type": name, "status": "False", "reason": "RouteMissing", "message": "no route" + suffix}
    node["status"] = {"conditions": [stored]}
    assert Readiness.of(node) == Readiness("no route", held_back=bool(suffix))
    assert Readiness.of(node).encode() == stored["message"]
    assert resume(node, "boot", SettingsFormat(), at(0)).verdicts[name].message == "no route"


def test_an_override_lifts_everything_until_it_ends():
    until = {"netready/override-until": timestamp(at(60).wall)}
    node, broken = (
        node_object(["netready/datapath", "netready/starting"], annotations=until),
        judged(ROUTES="fail"),
    )
    during = applied(node, broken, SettingsFormat(), Slot.HELD)
    assert during["spec"]["taints"] == []
    assert decide(during, broken, SettingsFormat(), Slot.HELD, at(1)).due == 60
    assert keys(decide(during, broken, SettingsFormat(), Slot.HELD, at(60)).taints) == {"netready/datapath"}


def test_only_unknown_lets_the_start_up_taint_time_out():
    node = node_object(["netready/starting"])

    def lifted(judgement, seconds):
        return bool(decide(node, judgement, SettingsFormat(), Slot.HELD, at(seconds)).lift_startup)

    unsure = judged(ROUTES="unknown")
    about_to_fail = judge(unsure, findings(ROUTES="unknown", KERNEL="fail"), SettingsFormat(), at(299))
    assert [lifted(unsure, 299), lifted(unsure, 300)] == [False, True]
    assert not lifted(judged(ROUTES="fail"), 9999)
    assert not lifted(about_to_fail, 300)


@pytest.mark.parametrize(("grade", "opens_at"), [("pass", 1000), ("unknown", 1300), ("fail", 1300)])
def test_the_start_up_taint_goes_only_from_a_ready_node_and_times_out_from_then(grade, opens_at):
    def is_gated(status, seconds, changed_at=1000):
        ready = {"type": "Ready", "status": status, "lastTransitionTime": timestamp(at(changed_at).wall)}
        node = node_object(["netready/starting"], None, {"netready/was-ready": "true"}, [ready])
        gates = decide(node, judged(ROUTES=grade), SettingsFormat(), Slot.HELD, at(seconds))
        return "netready/starting" in keys(gates.taints) - set(gates.lift_startup)

    assert is_gated("False", 9999) and is_gated("Unknown", 9999)
    assert is_gated("True", 1299) is (opens_at > 1299)
    assert not is_gated("True", opens_at)
    assert not is_gated("True", opens_at, changed_at=9999)


def test_without_the_operators_config_only_start_up_taints_move():
    node = node_object(
        ["netready/cni", "netready/network.storage", "netready/starting"], {"netready/network.x": "ready"}
    )
    gates = decide(node, judged(), SettingsFormat(), Slot.HELD, at(1), frozen=True)
    assert (gates.taints, gates.lift_startup) == (node["spec"]["taints"], ("netready/starting",))
    assert gates.labels == {"netready/network.x": "ready"}


def test_a_timeout_that_has_passed_under_an_override_is_no_deadline():
    node = node_object(
        ["netready/starting"], annotations={"netready/override-until": timestamp(at(900).wall)}
    )
    assert decide(node, judged(ROUTES="unknown"), SettingsFormat(), Slot.HELD, at(400)).due == 900


def test_an_override_beyond_the_calendar_can_be_printed():
    node = node_object(annotations={"netready/override-until": "9999-12-31T23:59:59-23:00"})
    assert timestamp(override_until(node, at(0))) == "9999-12-31T23:59:59Z"


def test_a_node_that_loses_its_slot_opens_the_mirror_with_the_taint():
    closed = {"type": "NetworkUnavailable", "status": "True", "reason": "NetreadyPodNetworkNotReady"}
    node = node_object(["netready/datapath"], conditions=[closed])
    chosen = settings_of({"mirrorNetworkUnavailable": True})
    gates = decide(node, judged(ROUTES="fail"), chosen, Slot.REFUSED, at(1))
    assert (keys(gates.taints), gates.closed, gates.labels) == ({SUSPECT}, False, {LABEL: "ready"})


def with_storage(grade, **grades):
    core = findings(**grades).outcomes
    return Findings((*core, Outcome("master", "netready/network.storage", RESULTS[grade])))


@pytest.mark.parametrize("now", ["pass", "unknown", "pending"])
@pytest.mark.parametrize("taints", [{}, {"enabled": False}])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_fault_that_has_gone_before_it_was_written_closes_nothing(now, taints, mirrored):
    networks = [{"name": "storage", "taint": True, "attachment": "default/storage"}]
    chosen = settings_of({"taints": taints, "mirrorNetworkUnavailable": mirrored, "networks": networks})
    labels = {LABEL: "ready", "netready/network.storage": "ready"}
    broken = judge(Judgement(), with_storage("fail", ROUTES="fail"), chosen, at(0))
    healing = judge(broken, with_storage(now, ROUTES=now), chosen, at(1))
    assert healing.ready is False

    late = decide(node_object(labels=labels), healing, chosen, Slot.HELD, at(1))
    assert (late.taints, late.labels, late.closed, late.wants_slot) == ([], labels, None, False)

    # Written in time, all of it stays for as long as the damping does.
    closed = applied(node_object(labels=labels), broken, chosen, Slot.HELD)
    kept = decide(closed, healing, chosen, Slot.HELD, at(1))
    assert (kept.taints, kept.labels) == (closed["spec"]["taints"], {})
