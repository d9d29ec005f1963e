"""The expiry of a dead agent's verdict, on a simulated clock."""

import random
from dataclasses import replace

import pytest

from netready import names
from netready.controller import duties, expiry, watches
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.policy import mirror
from netready.policy.damping import Now
from netready.policy.node import our_conditions, taints_of
from netready.profiles.settings import Settings, TaintSettings
from unit.controller.support import agent_daemon_set, agent_pod, applied, node

CNI, SOFT, STARTING = "netready/cni", names.SUSPECT_TAINT, names.STARTUP_TAINT
CALL, READY = names.ROLL_CALL_ANNOTATION, names.POD_NETWORK_READY
HEALTHY, BROKEN = {READY: ("True", "ProbesPassed")}, {READY: ("False", "BinaryMissing")}
ELSEWHERE = [agent_daemon_set(node_selector={"pool": "other"})]
WAS_READY = {names.WAS_READY_ANNOTATION: "true"}


def gated(name="a", effect="NoSchedule", **more):
    return node(name, **{"taints": {CNI: effect}, "conditions": BROKEN, "annotations": WAS_READY} | more)


def new_node(*keys, **more):
    found = node("a", taints=dict.fromkeys(keys, "NoSchedule"), **more)
    found["metadata"]["annotations"] = {}
    return found


def slot(holder, version="1"):
    metadata = {"name": f"slot-{holder}", "resourceVersion": version, "labels": {"netready/holder": holder}}
    return {"metadata": metadata, "spec": {"holderIdentity": holder}}


def restarted_pod(restarts, ready):
    pod = agent_pod("a", ready)
    pod["status"]["containerStatuses"] = [{"restartCount": restarts, "started": ready}]
    return watches.trim_agent_pod(pod)


class World:
    """Runs the duty once a second. The agents in `alive` answer a call, and send their heartbeats."""

    def __init__(self, *nodes, alive=(), **fields):
        by_name = {one["metadata"]["name"]: one for one in nodes}
        fields = {"agent_daemon_sets": [agent_daemon_set()], "heard_at": dict.fromkeys(by_name, 0)} | fields
        self.fleet = Fleet(Now(0, 1.8e9), nodes=by_name, **fields)
        self.alive, self.calls, self.writes, self.events = set(alive), 0, 0, []

    def change(self, **fields):
        self.fleet = replace(self.fleet, **fields)

    def run(self, seconds):
        for _ in range(seconds):
            expiry.decide(self.fleet, plan := FleetPlan(self.fleet))
            self.writes += len(plan.edits) + len(plan.freed_slots)
            self.calls += sum(bool(edit.annotations.get(CALL)) for edit in plan.edits.values())
            self.events += [found.reason for edit in plan.edits.values() for found in edit.decisions]
            self.fleet = applied(plan, 1)
            now = self.fleet.now.steady
            for name in self.alive:
                was_called = self.fleet.nodes[name]["metadata"]["annotations"].pop(CALL, None)
                if was_called or now >= self.fleet.heard_at[name] + self.fleet.settings.timing.heartbeat:
                    self.change(heard_at=self.fleet.heard_at | {name: now})
        return self

    def taints(self, name="a"):
        return {taint["key"]: taint["effect"] for taint in taints_of(self.fleet.nodes[name])}

    def has_expired(self, name="a"):
        found = our_conditions(self.fleet.nodes[name]).values()
        return {(one["status"], one["reason"]) for one in found} == {("Unknown", "AgentSilent")}


@pytest.mark.parametrize("effect", ["NoSchedule", "PreferNoSchedule"], ids=["closed", "open for a cure"])
def test_a_dead_agents_verdict_expires_whole_and_only_once(effect):
    conditions = BROKEN | {names.NETWORK_UNAVAILABLE: ("True", mirror.CLOSED)}
    taints = {CNI: effect, "example.com/other": "NoSchedule"}
    dead = gated(taints=taints, conditions=conditions, labels={names.TRIAL_LABEL: "true"})
    world = World(dead, slots=[slot("a")], agent_pods=[agent_pod("a", ready=False)]).run(90)
    assert (world.taints(), world.events) == (taints, [])

    world.run(3)
    assert world.has_expired()
    assert world.taints() == {SOFT: "PreferNoSchedule", "example.com/other": "NoSchedule"}
    assert world.fleet.nodes["a"]["metadata"]["labels"] == {names.POD_NETWORK_LABEL: "ready"}
    assert (mirror.published(world.fleet.nodes["a"]), world.fleet.slots) == ({}, [])

    world.change(waits={})
    assert (world.run(700).writes, world.events) == (3, ["AgentSilent"])


@pytest.mark.parametrize(
    ("ready", "fields", "seconds"),
    [
        pytest.param("Unknown", {"agent_pods": [agent_pod("a")]}, 63, id="a dead node's pod says Running"),
        pytest.param("True", {"agent_pods": [agent_pod("a")]}, 393, id="Ready, and cut off from the API"),
        pytest.param("True", {"agent_daemon_sets": []}, 93, id="no DaemonSet"),
        pytest.param("True", {}, 93, id="no pod"),
    ],
)
@pytest.mark.parametrize("alive", ["", "a"], ids=["dead", "alive"])
def test_only_an_unanswered_call_expires_a_verdict(ready, fields, seconds, alive):
    world = World(gated(ready=ready), slots=[slot("a")], alive=alive, **fields).run(seconds)
    assert (world.has_expired(), bool(world.fleet.slots)) == (not alive, bool(alive))
    assert world.run(1000).calls <= 1


def test_a_rollout_causes_no_write():
    world = World(gated(), slots=[slot("a")], alive="a").run(29)
    world.change(agent_pods=[agent_pod("a")])
    assert world.run(1000).writes == 0


def test_a_crash_loop_does_not_put_the_expiry_off():
    world = World(gated())
    for restarts in range(1, 6):
        for ready in (False, True):
            world.change(agent_pods=[restarted_pod(restarts, ready)])
            world.run(10)
    assert world.has_expired()


def test_an_agent_that_answered_from_an_unready_pod_is_called_again_when_it_dies():
    world = World(gated(), agent_pods=[restarted_pod(0, False)], alive="a").run(100)
    world.alive.clear()
    world.change(agent_pods=[restarted_pod(1, False)])
    assert world.run(63).has_expired()


def test_time_without_a_watch_does_not_count():
    world = World(gated()).run(80)
    world.change(waits={}, now=Now(200, world.fleet.now.wall + 120))
    assert not world.run(59).has_expired()
    assert world.run(2).has_expired()


def test_a_returning_agent_keeps_the_slot_and_taint_that_it_writes_before_it_answers():
    world = World(gated(), slots=[slot("a")]).run(100)
    world.change(slots=[slot("a", version="2")])
    world.run(10).fleet.nodes["a"]["spec"]["taints"] = [{"key": CNI, "effect": "NoSchedule"}]
    assert (world.run(45).taints(), len(world.fleet.slots)) == ({CNI: "NoSchedule"}, 1)


def test_an_override_leaves_no_soft_taint():
    world = World(gated(annotations={names.OVERRIDE_ANNOTATION: "2999-01-01T00:00:00Z"})).run(93)
    assert world.taints() == {}


def test_an_older_agents_node_and_slot_are_left_alone():
    older = node("a", conditions=BROKEN, annotations={names.AGENT_ANNOTATION: "0.2.0", CALL: "earlier"})
    fleet = World(older, slots=[slot("a")], agent_pods=[agent_pod("a", ready=False)]).fleet
    for _ in range(10):
        plan = duties.decide(fleet)
        assert (plan.edits, plan.freed_slots) == ({}, [])
        fleet = applied(plan, 60)


@pytest.mark.parametrize("pods", [[], [agent_pod("a")]], ids=["no pod", "a pod that never writes"])
def test_a_start_up_taint_lasts_for_the_timeout_from_ready(pods):
    world = World(new_node(STARTING, ready="False"), agent_pods=pods).run(1000)
    world.change(nodes={"a": new_node(STARTING)})
    assert world.run(300).taints() == {STARTING: "NoSchedule"}
    assert (world.run(3).taints(), world.events) == ({}, ["StartupTimeout"])
    assert world.fleet.nodes["a"]["metadata"]["annotations"] == {}


def test_a_live_agent_keeps_its_start_up_taint():
    broken = node("a", taints={STARTING: "NoSchedule"}, conditions=BROKEN)
    world = World(broken, agent_pods=[agent_pod("a")], alive="a").run(1000)
    assert (world.taints(), world.calls) == ({STARTING: "NoSchedule"}, 1)


def test_an_uncovered_node_keeps_an_adopted_start_up_taint():
    settings = Settings(taints=TaintSettings(startup_keys=("example.com/cni",)))
    world = World(new_node(STARTING, "example.com/cni"), agent_daemon_sets=ELSEWHERE, settings=settings)
    assert world.run(400).taints() == {"example.com/cni": "NoSchedule"}


@pytest.mark.parametrize("flags", [[], ["--lift-startup-taints"]])
def test_a_first_dry_run_leaves_a_start_up_taint_alone(flags):
    daemon_set = agent_daemon_set(dry_run=True)
    daemon_set["spec"]["template"]["spec"]["containers"][0]["args"] += flags
    world = World(new_node(STARTING), agent_daemon_sets=[daemon_set]).run(400)
    assert (bool(world.writes), STARTING in world.taints()) == (bool(flags), not flags)


@pytest.mark.parametrize(("args", "event"), [([], "AgentSilent"), (["--dry-run"], "OrphanCleared")])
def test_a_node_is_no_orphan_while_a_writing_agents_pod_is_left(args, event):
    pod = agent_pod("a", ready=False)
    pod["spec"]["containers"] = [{"args": ["run", *args]}]
    world = World(gated(), agent_daemon_sets=ELSEWHERE, agent_pods=[watches.trim_agent_pod(pod)])
    assert world.run(93).events == [event]


def test_an_orphan_is_cleared_and_a_deleted_nodes_slot_is_freed():
    kept = {names.OVERRIDE_ANNOTATION: "2020-01-01T00:00:00Z", names.RENAMED_ANNOTATION: "cni=example.com/c"}
    orphan = gated(taints={"example.com/c": "NoSchedule"}, annotations=kept | {"netready/findings": "[]"})
    world = World(orphan, slots=[slot("a"), slot("gone")], agent_daemon_sets=ELSEWHERE).run(93)
    left = world.fleet.nodes["a"]
    assert (left["metadata"]["annotations"], our_conditions(left), world.taints()) == (kept, {}, {})
    assert (world.fleet.slots, world.run(1000).events, world.calls) == ([], ["OrphanCleared"], 1)


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_pods_say_the_living_keep_their_verdicts_and_the_dead_lose_theirs(seed):
    draw = random.Random(seed)
    everyone = "abcdef"
    nodes = [gated(name) if draw.random() < 0.7 else node(name, conditions=HEALTHY) for name in everyone]
    held = {one["metadata"]["name"] for one in nodes if taints_of(one)}
    daemon_sets = draw.choice([[], [agent_daemon_set()]])
    world = World(*nodes, alive=everyone, slots=[*map(slot, held)], agent_daemon_sets=daemon_sets)
    for _ in range(12):
        shown = [agent_pod(name, draw.random() < 0.5) for name in everyone if draw.random() < 0.8]
        world.change(agent_pods=shown, **draw.choice([{}, {}, {"waits": {}}]))
        if draw.random() < 0.3:
            world.alive.discard(draw.choice(everyone))
        world.run(draw.randrange(1, 70))
        with_slot = {one["spec"]["holderIdentity"] for one in world.fleet.slots}
        assert {name for name in everyone if CNI in world.taints(name)} <= with_slot
        for name in world.alive:
            assert (world.has_expired(name), CNI in world.taints(name)) == (False, name in held)

    world.run(395)
    for name in set(everyone) - world.alive:
        assert world.has_expired(name)
        assert world.taints(name) == ({SOFT: "PreferNoSchedule"} if name in held else {})
    assert {one["spec"]["holderIdentity"] for one in world.fleet.slots} == held & world.alive
    assert world.writes == world.run(350).writes
