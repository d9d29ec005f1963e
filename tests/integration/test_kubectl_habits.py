"""Selectors, watching, a gate for CI, short names and completion."""

import json
import os

from integration.faults import break_cni, mend_cni, wait_until_gated
from integration.operating import DAEMON_SETS, agents_daemon_set, existing, netready, report, workload
from lab import sandbox, tools
from lab.agent import NETREADY
from lab.nodeobject import NODES
from lab.process import Process, run
from lab.waiting import wait_for

PODS = "/api/v1/namespaces/default/pods"


def environment(lab):
    path = os.pathsep.join([str(NETREADY.parent), os.environ["PATH"]])
    return {"PATH": path, "KUBECONFIG": str(lab.control_plane.kubeconfig)}


def test_a_selector_narrows_the_view_and_the_gate(lab):
    healthy, broken = lab.add_nodes(2)
    for node, pool in ((healthy, "blue"), (broken, "green")):
        node.object.patch({"metadata": {"labels": {"pool": pool}}})
        lab.start_agent(node).wait_until_ready()
    break_cni(broken)
    wait_until_gated(broken)

    blue = report(lab, "nodes", "-l", "pool=blue", "--fail")

    assert ([one["name"] for one in blue["nodes"]], blue["causes"]) == ([healthy.name], [])
    assert blue["budget"]["tainted"] == 1
    assert (
        f"fails on 1 of 2 nodes: {broken.name} (not ready)" in netready(lab, "nodes", "--fail", code=1).stderr
    )
    assert "no node" in netready(lab, "nodes", "-l", "pool=red", "--fail", code=1).stderr
    assert "unable to parse" in netready(lab, "nodes", "-l", "pool in", code=2).stderr

    mend_cni(broken)
    broken.object.wait_for_taints()
    lab.api.create(NODES, {"metadata": {"name": "no-agent"}})
    assert "no-agent" in netready(lab, "nodes", "--fail", code=1).stderr
    with existing(lab, DAEMON_SETS, agents_daemon_set(nodeSelector={"kubernetes.io/os": "linux"})):
        netready(lab, "nodes", "--fail")


def test_watching_prints_each_change(lab, node, agent):
    watcher = Process(
        [NETREADY, "nodes", "-w", "-o", "json"], sandbox.scratch() / "log", env=environment(lab)
    )

    def states():
        lines = [line for line in watcher.log().splitlines(keepends=True) if line.endswith("\n")]
        return [json.loads(line)["nodes"][0]["state"] for line in lines]

    try:
        for step, state in ((None, "ready"), (break_cni, "not ready"), (mend_cni, "ready")):
            if step:
                step(node)
            wait_for(lambda state=state: states()[-1:] == [state], state, explain=watcher.log)
    finally:
        watcher.stop()


def test_explain_takes_a_bare_name_and_a_workload(lab, node, agent):
    break_cni(node)
    wait_until_gated(node)
    for name, placed in (("web-1", {}), ("web-2", {}), ("web-3", {"nodeName": node.name})):
        spec = {"containers": [{"name": "app", "image": "app"}], "terminationGracePeriodSeconds": 0, **placed}
        lab.api.create(PODS, {"metadata": {"name": name, "labels": {"app": "web"}}, "spec": spec})

    with existing(lab, "/apis/apps/v1/namespaces/default/deployments", workload("web"), workload("idle")):
        found, text = report(lab, "explain", "deploy/web"), netready(lab, "explain", "web").stdout
        assert "it has no pods" in netready(lab, "explain", "deployment.apps/idle").stdout

    assert found["pods"] == {"all": 3, "pending": 3, "running": 0, "onGatedNodes": 0}
    assert [one["pod"] for one in found["explanations"]] == ["default/web-1", "default/web-3"]
    assert "taint netready/cni keeps it off 1" in text and "1 pod stuck in ContainerCreating" in text
    assert report(lab, "explain", "web-2")["pod"] == "default/web-2"
    assert "no Node, and no pod or workload, named nope" in netready(lab, "explain", "nope", code=2).stderr


def test_bash_and_kubectl_complete_commands_flags_and_nodes(lab, node):
    def in_bash(line):
        script = """
            source <(netready completion bash)
            COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
            _python_argcomplete netready
            echo "${COMPREPLY[@]}"
        """
        return run("bash", "-c", script, "-", line, env=environment(lab)).stdout.split()

    def in_kubectl(*words):
        return run(
            tools.path("kubectl"), "__complete", "netready", *words, env=environment(lab)
        ).stdout.split()

    assert in_bash("netready expl") == ["explain"]
    assert in_bash("netready explain node/") == [f"node/{node.name}"]
    assert in_kubectl("nodes", "--fa") == ["--fail", ":4"]
    assert in_kubectl("release", "") == [f"node/{node.name}", ":4"]
