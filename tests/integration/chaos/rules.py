"""What must hold at every instant, and what must hold once things are quiet."""

import json

from integration.chaos import rival
from integration.chaos.pods import POD_LIFE
from integration.chaos.world import BUDGET
from integration.faults import CNI_TAINT, LABEL, STARTUP_TAINT, SUSPECT_TAINT
from lab import trial
from lab.accounts import LEASES
from lab.nodeobject import NODES, conditions_by_type, taint_keys
from lab.truth import Outcome, measure
from lab.waiting import wait_for

_TAINT_FOR = {Outcome.NO_POD: CNI_TAINT, Outcome.NO_TRAFFIC: "netready/datapath"}
_RUNTIME_TAINTS = {"netready/host", *_TAINT_FOR.values()}


def _gates(manifest):
    """Our taints, and the mirror if it is closed."""
    mirror = conditions_by_type(manifest["status"]).get("NetworkUnavailable", {})
    return taint_keys(manifest) & _RUNTIME_TAINTS | ({"mirror"} if mirror.get("status") == "True" else set())


def _holders(leases):
    """Of the budget's slots. A trial's turn has another label."""
    return [lease["metadata"]["labels"].get("netready/holder") for lease in leases]


def _proof(manifest):
    return json.loads(manifest["metadata"].get("annotations", {}).get("netready/proof", "{}"))


def revision(api):
    return int(api.get(NODES)["metadata"]["resourceVersion"])


def audit(world, since):
    """Check every revision of etcd after `since`, and return the last.

    A watch would miss what happens around a restart of the API server, and could not tell which Leases
    there were at the same instant.
    """
    api = world.lab.api
    last = revision(api)
    for number in range(since + 1, last + 1):
        exactly = f"?resourceVersion={number}&resourceVersionMatch=Exact"
        manifests = api.items(NODES + exactly)
        gated = [manifest["metadata"] for manifest in manifests if _gates(manifest)]
        assert len(gated) <= BUDGET, f"over budget at revision {number}"
        holders = _holders(api.items(LEASES + exactly)) if gated else []
        for one in gated:
            assert one["uid"] in holders, f"{one['name']} is tainted without a slot at revision {number}"
            assert one["name"] in world.may_be_gated, f"{one['name']} is falsely tainted at revision {number}"
        for manifest in manifests:
            where = f"{manifest['metadata']['name']} at revision {number}"
            if SUSPECT_TAINT in (taints := taint_keys(manifest)):
                assert manifest["metadata"]["name"] in world.may_be_steered, f"a false soft taint on {where}"
                assert taints.isdisjoint({STARTUP_TAINT, *_RUNTIME_TAINTS}), f"soft and hard on {where}"
            assert rival.found(manifest) == rival.recorded(manifest), f"a rival's write is undone on {where}"
            assert "Ready" in conditions_by_type(manifest["status"]), f"Ready is lost on {where}"
    return last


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
            checks[f"it has {gates}"] = _TAINT_FOR[truth] in gates and (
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
