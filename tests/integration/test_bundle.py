import json
import tarfile

import pytest

from integration.faults import break_cni, wait_until_gated
from integration.operating import DAEMON_SETS, agents_daemon_set, existing, netready
from integration.test_snapshot import replayed
from integration.vendoring import ProbeDir, profile
from lab import sandbox
from lab.kubelet import AGENT_LABELS
from lab.waiting import wait_for

SECRET = "hunter2hunter2"
HERE = "/api/v1/namespaces/netready"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
CRASHED = {
    "name": "agent",
    "image": "netready",
    "imageID": "",
    "ready": False,
    "restartCount": 3,
    "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    "lastState": {"terminated": {"exitCode": 1}},
}


def bundle(lab, *arguments, code=0):
    """Its files by path, and its manifest."""
    path = sandbox.scratch() / "bundle.tar.gz"
    assert netready(lab, "bundle", "-f", path, *arguments, code=code).stdout == f"{path}\n"
    assert path.stat().st_mode & 0o077 == 0
    with tarfile.open(path) as tar:
        files = {one.name.partition("/")[2]: tar.extractfile(one).read().decode() for one in tar}
    return files, json.loads(files["manifest.json"])


def test_it_holds_the_case_and_no_secret(lab):
    healthy, broken, dead = lab.add_nodes(3)
    talkative = profile(
        {"exec": {"command": ["sh", "-c", f"echo password=$A # {SECRET}"], "env": {"A": SECRET}}}
    )
    agent = lab.start_agent(broken, flags=ProbeDir(acme=talkative).flags)
    lab.give_pod(lab.start_agent(healthy).wait_until_ready())
    pod = lab.give_pod(agent.wait_until_ready(), env=[{"name": "ANYTHING", "value": SECRET}])["metadata"][
        "name"
    ]
    token = lab.accounts.issue_token("other")
    lab.kubelet(broken).logs[pod] = lambda: f"{agent.log()}sent {token} to https://me:{SECRET}@a\x1b[2J\n"
    lab.kubelet(dead).add_pod("dead", status={"containerStatuses": [CRASHED]})
    lab.kubelet(dead).previous_logs["dead"] = lambda: "its last words\n"
    broken.object.patch({"metadata": {"annotations": {"example.com/join": SECRET}}})
    break_cni(broken)
    wait_until_gated(broken)
    wait_for(lambda: "portmap" in str(broken.object.events()), "an Event")
    ours = {"name": "netready-profiles", "labels": AGENT_LABELS, "annotations": {"last-applied": SECRET}}
    with (
        existing(lab, f"{HERE}/secrets", {"metadata": ours, "stringData": {"a": SECRET}}),
        existing(
            lab, f"{HERE}/configmaps", {"metadata": ours, "data": {"acme.yaml": talkative, "a.sh": SECRET}}
        ),
        existing(lab, DAEMON_SETS, agents_daemon_set(args=["run", "--token", SECRET])),
    ):
        files, manifest = bundle(lab, code=3)

    assert [path for path, text in files.items() if SECRET in text or token in text or "\x1b" in text] == []
    assert manifest["nodes"] == {
        broken.name: "not ready: BinaryMissing",
        dead.name: "no agent: AgentMissing",
        healthy.name: "healthy, for comparison",
    }
    assert list(manifest["missing"]) == [f"nodes/{dead.name}/{name}.json" for name in ("snapshot", "status")]
    assert "netready/dead is in CrashLoopBackOff" in files["README.txt"]
    assert files[f"nodes/{dead.name}/netready/dead/agent.previous.log"] == "its last words\n"
    for path in ("status.txt", "events.json", "node.json", f"netready/{pod}/agent.log"):
        assert "portmap" in files[f"nodes/{broken.name}/{path}"]
    assert [replayed(files[f"nodes/{one.name}/snapshot.json"])[0] for one in (healthy, broken)] == [0, 1]
    assert "CNIPluginReady" in files["netready/netready/configmaps.json"]
    assert json.loads(files["netready/netready/daemonsets.json"])[0]["metadata"]["name"] == "netready"
    assert len(json.loads(files["netready/netready/leases.json"])) == len(lab.slot_holders()) == 1

    files, manifest = bundle(lab, "-l", f"kubernetes.io/hostname={broken.name}", "--log-lines=1")
    assert (list(manifest["nodes"]), manifest["missing"]) == ([broken.name], {})
    assert manifest["shortened"] == {f"nodes/{broken.name}/netready/{pod}/agent.log": "only the last 1 lines"}

    with agent.paused():
        files, manifest = bundle(lab, broken.name, "--timeout=5s", code=3)
    assert "time ran out" in manifest["missing"][f"nodes/{broken.name}/status.json"]


def test_a_dry_runs_verdict_picks_the_node(lab, node):
    break_cni(node)
    agent = lab.start_agent(node, flags=["--dry-run"])
    lab.give_pod(agent)
    agent.wait_for_verdict("PodNetworkReady", "False")
    assert bundle(lab)[1]["nodes"] == {node.name: "not ready: BinaryMissing"}


def test_it_holds_the_log_of_a_controller_on_a_node_that_was_not_chosen(lab):
    chosen, other = lab.add_nodes(2)
    lab.give_pod(lab.start_agent(chosen).wait_until_ready())
    lab.kubelet(other).add_pod("leader", labels=AGENT_LABELS | {"app.kubernetes.io/component": "controller"})
    lab.kubelet(other).logs["leader"] = lambda: "this replica leads\n"

    files, manifest = bundle(lab, chosen.name)

    assert list(manifest["nodes"]) == [chosen.name]
    assert files[f"nodes/{other.name}/netready/leader/agent.log"] == "this replica leads\n"


def test_it_goes_on_past_what_is_forbidden(lab):
    first, second = sorted(lab.add_nodes(2), key=lambda node: node.name)
    lab.kubelet(first).add_pod("one")
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["get", "list"]}]
    binding = {
        "metadata": {"name": "reader"},
        "roleRef": {"kind": "ClusterRole", "name": "reader"},
        "subjects": [{"kind": "User", "name": "reader"}],
    }
    with (
        existing(lab, f"{RBAC}/clusterroles", {"metadata": {"name": "reader"}, "rules": rules}),
        existing(lab, f"{RBAC}/clusterrolebindings", binding),
    ):
        files, manifest = bundle(lab, "--as=reader", "--max-nodes=1", code=3)
    missing = manifest["missing"]
    assert (list(manifest["nodes"]), list(manifest["passedOver"])) == ([first.name], [second.name])
    assert f"nodes/{first.name}/node.json" in files
    assert "get and create pods/portforward" in missing[f"nodes/{first.name}/status.json"]
    assert "missing permission to list daemonsets" in missing["netready/netready/daemonsets.json"]


def test_the_cnis_logs_are_in_it_only_on_request(lab, node):
    volume = {"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}
    spec = {
        "nodeName": node.name,
        "hostNetwork": True,
        "volumes": [volume],
        "terminationGracePeriodSeconds": 0,
    }
    spec["containers"] = [{"name": "daemon", "image": "acme-cni:1", "args": [SECRET]}]
    lab.api.create("/api/v1/namespaces/default/pods", {"metadata": {"name": "acme"}, "spec": spec})
    lab.kubelet(node).logs["acme"] = lambda: "no lease\n"
    log = f"nodes/{node.name}/default/acme/daemon.log"

    files, _ = bundle(lab, code=3)
    assert "acme-cni:1" in files[f"nodes/{node.name}/host-network-pods.json"]
    assert log not in files and SECRET not in "".join(files.values())
    assert bundle(lab, "--cni-logs", code=3)[0][log] == "no lease\n"


@pytest.mark.parametrize(
    ("arguments", "message"), [(["nope"], "no Node named nope"), (["-l", "a=b"], "no Node matches a=b")]
)
def test_a_mistake_leaves_no_file(lab, arguments, message):
    folder = sandbox.scratch()
    assert message in netready(lab, "bundle", "-f", folder / "b", *arguments, code=2).stderr
    assert list(folder.iterdir()) == []
