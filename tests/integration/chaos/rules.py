"""What must hold at every instant, and what must hold once things are quiet."""

import json
import time

from integration.chaos import rival
from integration.chaos.pods import POD_LIFE
from integration.chaos.replicas import DUTY_WRITES
from integration.chaos.world import BUDGET
from integration.faults import CNI_TAINT, LABEL, STARTUP_TAINT, SUSPECT_TAINT
from lab import trial
from lab.accounts import LEASES
from lab.nodeobject import NODES, conditions_by_type, taint_keys
from lab.truth import Outcome, measure
from lab.waiting import wait_for

_TAINT_FOR = {Outcome.NO_POD: CNI_TAINT, Outcome.NO_TRAFFIC: "netready/datapath"}
_RUNTIME_TAINTS = {"netready/host", *_TAINT_FOR.values()}
# Once things have settled, a spell of this many seconds passes without a write.
_STILL_FOR = 3.0


def _gates(manifest):
    """Our taints, and the mirror if it is closed."""
    mirror = conditions_by_type(manifest["status"]).get("NetworkUnavailable", {})
    return taint_keys(manifest) & _RUNTIME_TAINTS | ({"mirror"} if mirror.get("status") == "True" else set())


def _holders(leases):
    """Of the budget's slots. A trial's turn has another label, and the controller's Lease has none."""
    return [lease["metadata"].get("labels", {}).get("netready/holder") for lease in leases]


def _proof(manifest):
    return json.loads(manifest["metadata"].get("annotations", {}).get("netready/proof", "{}"))


def _annotation(manifest, name):
    return manifest["metadata"].get("annotations", {}).get(f"netready/{name}")


def _is_ready(manifest):
    return conditions_by_type(manifest["status"])["Ready"]["status"] == "True"


def _silent(manifest):
    """Says for each of our conditions whether it has expired."""
    ours = (found for found in manifest["status"]["conditions"] if found["type"].startswith("netready/"))
    return [found.get("reason") == "AgentSilent" for found in ours]


def revision(api):
    return int(api.get(NODES)["metadata"]["resourceVersion"])


def audit(world, since):
    """Check every revision of etcd after `since`, and return the last.

    A watch would miss what happens around a restart of the API server, and could not tell which Leases
    there were at the same instant.
    """
    api = world.lab.api
    last, earlier = revision(api), {}
    for number in range(since, last + 1):
        exactly = f"?resourceVersion={number}&resourceVersionMatch=Exact"
        manifests = api.items(NODES + exactly)
        before, earlier = earlier, {manifest["metadata"]["uid"]: manifest for manifest in manifests}
        if number == since:
            continue
        gated = [manifest["metadata"] for manifest in manifests if _gates(manifest)]
        assert len(gated) <= BUDGET, f"over budget at revision {number}"
        holders = _holders(api.items(LEASES + exactly)) if gated else []
        for one in gated:
            assert one["uid"] in holders, f"{one['name']} is tainted without a slot at revision {number}"
            assert one["name"] in world.may_be_gated, f"{one['name']} is falsely tainted at revision {number}"
        for manifest in manifests:
            name = manifest["metadata"]["name"]
            where = f"{name} at revision {number}"
            if SUSPECT_TAINT in (taints := taint_keys(manifest)):
                assert name in world.may_be_steered, f"a false soft taint on {where}"
                # The controller adds the start-up taint, and leaves the soft taint for the agent to lift.
                hard = _RUNTIME_TAINTS | (set() if name in world.was_down else {STARTUP_TAINT})
                assert taints.isdisjoint(hard), f"soft and hard on {where}"
            if was := before.get(manifest["metadata"]["uid"]):
                had, has = STARTUP_TAINT in taint_keys(was), STARTUP_TAINT in taints
                assert had or not has or not _is_ready(manifest), f"a Ready node is closed: {where}"
                is_lifted = had and not has and not _gates(manifest)
                assert not is_lifted or _is_ready(manifest), f"a node that is not Ready is opened: {where}"
            if any(_silent(manifest)):
                assert name in world.was_deserted, f"a live agent's verdict has expired on {where}"
            assert rival.found(manifest) == rival.recorded(manifest), f"a rival's write is undone on {where}"
            assert "Ready" in conditions_by_type(manifest["status"]), f"Ready is lost on {where}"
    return last


def wait_for_the_controller(world):
    """Whatever befell the replicas, one of them stands in for each node and agent that is still down."""
    wait_for(
        lambda: not any(_undone_duties(world)),
        "the controller to do its duties",
        timeout=300,
        every=0.5,
        explain=lambda: "\n".join(_undone_duties(world)),
    )


def _undone_duties(world):
    world.raise_background_errors()
    holders = _holders(world.lab.api.items(LEASES))
    for node in world.down | world.deserted:
        manifest = node.object.get()
        was_ready = _annotation(manifest, "was-ready") not in (None, "false")
        if node in world.down and was_ready and not taint_keys(manifest) & {STARTUP_TAINT, *_RUNTIME_TAINTS}:
            yield f"{node.name} is not Ready, and is open"
        if node in world.deserted:
            if not all(_silent(manifest)):
                yield f"the verdict on {node.name} has not expired"
            if _gates(manifest) or manifest["metadata"]["uid"] in holders:
                yield f"{node.name} has no agent, and keeps its gates or its slot"


def wait_for_stillness(world):
    """One replica leads and writes nothing. Nor does anyone write to a healthy Node."""

    def writes():
        healthy = (node.object.get() for node in world.nodes if node not in world.broken)
        by_replicas = [len(replica.proxy.times_of(DUTY_WRITES)) for replica in world.replicas]
        return by_replicas, [manifest["metadata"]["resourceVersion"] for manifest in healthy]

    def is_still():
        leading = [replica for replica in world.replicas if replica.controller.leads()]
        before = writes()
        time.sleep(_STILL_FOR)
        return len(leading) == 1 and leading[0].holds_the_lease(world.api) and writes() == before

    wait_for(is_still, "the writes to end", timeout=90, explain=lambda: str(writes()))
    for replica in world.replicas:
        assert "Traceback" not in replica.controller.log()


def wait_for_the_truth(world):
    truths = {}
    for node in world.nodes:
        patience = 0.5 if node in world.broken else 30
        truths[node] = measure(node, [world.witness], patience, lingers=POD_LIFE).outcome
    world.note(f"measured: {', '.join(f'{node.name} {truth.name}' for node, truth in truths.items())}")
    wait_for(
        lambda: not any(_mismatches(world, truths)),
        "the Nodes to match the truth",
        timeout=240,
        every=1,
        explain=lambda: "\n".join(_mismatches(world, truths)),
    )


def _mismatches(world, truths):
    world.raise_background_errors()
    manifests = {item["metadata"]["name"]: item for item in world.lab.api.items(NODES)}
    holders = _holders(world.lab.api.items(LEASES))
    tainted = waiting = 0
    for node, truth in truths.items():
        manifest, works = manifests[node.name], truth is Outcome.WORKS
        gates, starting = _gates(manifest), STARTUP_TAINT in taint_keys(manifest)
        overall = conditions_by_type(manifest["status"]).get("netready/PodNetworkReady", {})
        labelled = LABEL in manifest["metadata"]["labels"]
        checks = {
            "the agent is not in step": _is_in_step(world.agents[node], works),
            f"PodNetworkReady is {overall}": overall.get("status") == str(works),
            "its slots do not match its taints": holders.count(manifest["metadata"]["uid"]) == bool(gates),
            "a roll call is unanswered": not _annotation(manifest, "roll-call"),
        }
        if works:
            checks[f"it has {gates or 'the start-up taint'}"] = not gates and not starting
            checks["it has the soft taint"] = SUSPECT_TAINT not in taint_keys(manifest)
            checks["it lacks the label"] = labelled
            checks["its trial label is left behind"] = trial.LABEL not in manifest["metadata"]["labels"]
            checks["its canary does not report"] = _proof(manifest).get("canary") == "reporting"
            checks["its record of what is overruled is wrong"] = bool(_proof(manifest).get("overruled")) == (
                node in world.falsely_alarmed
            )
        elif gates:
            tainted += 1
            # The start-up taint closes the node already, so no taint for a fault is added beside it.
            checks[f"it has {gates}"] = (starting or _TAINT_FOR[truth] in gates) and (
                truth is Outcome.NO_POD or CNI_TAINT not in gates
            )
            checks["it has the label"] = not labelled
        elif not starting:
            waiting += 1
            checks["it lacks the soft taint"] = SUSPECT_TAINT in taint_keys(manifest)
            checks["it does not say that it is held back"] = "budget" in overall.get("message", "")
        yield from (f"{node.name} ({truth.name}): {problem}" for problem, fine in checks.items() if not fine)
    if waiting and tainted < BUDGET:
        yield f"{waiting} held back, with only {tainted} tainted"


def _is_in_step(agent, works):
    assert agent.process.running, f"the agent on {agent.node.name} exited:\n{agent.log()}"
    try:
        status = agent.status()
    except ConnectionRefusedError:
        return False
    return status["ready"] is works and status["publishing"]["state"] == "ok"
