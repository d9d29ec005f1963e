import json

from integration.vendoring import ProbeDir, daemon, profile
from lab import sandbox
from lab.agent import NETREADY
from lab.cluster import DUAL_STACK
from lab.networks import FLANNEL_VXLAN
from lab.process import run
from lab.runtime import CONF_DIR

SECRET = "hunter2hunter2"


def replayed(snapshot):
    """Outside the node's namespace, with none of its files."""
    (path := sandbox.scratch() / "snapshot.json").write_text(snapshot)
    outcome = run(NETREADY, "check", "--from", path, "-o", "json", check=False)
    assert outcome.stderr == ""
    return outcome.returncode, json.loads(outcome.stdout)


def test_a_broken_node_gets_the_same_report_elsewhere(lab):
    node, peer = lab.add_nodes(2, FLANNEL_VXLAN, DUAL_STACK)
    node.runtime.add_pod()
    node.ip(f"route delete {peer.pod_cidrs[6]}")
    agent = lab.agent(node)
    taken, live = agent.command("snapshot"), agent.check()
    assert (taken.returncode, live[0]) == (0, 1)
    assert replayed(taken.stdout) == live


def test_it_holds_no_secret_and_runs_nothing(lab, node):
    config = node.network.config(node)
    config["plugins"][0] |= {"policy": {"k8s_auth_token": SECRET}, "anything": [SECRET]}
    node.write(node.network.config_file, config)
    node.write(f"{CONF_DIR}/kubeconfig", f"token: {SECRET}")
    node.write("/run/acme/report", f"ok {SECRET}")
    node.object.patch({"metadata": {"annotations": {"example.com/key": SECRET, "token": SECRET}}})
    directory = ProbeDir(
        acme=profile(
            {
                "name": "script",
                "exec": {"command": ["sh", "-c", f"touch {node.path('/ran')}", SECRET], "env": {"A": SECRET}},
            },
            {
                "name": "url",
                "http": {"url": f"http://127.0.0.1:9000/?key={SECRET}", "headers": {"X-Key": SECRET}},
            },
            {"name": "body", "severity": "warn", "http": {"url": "http://127.0.0.1:9000", "contains": "ok"}},
            {"name": "report", "file": {"path": "/run/acme/report", "maxAge": "1h", "contains": "ok"}},
            {"name": "token", "token": {"kubeconfig": f"{CONF_DIR}/kubeconfig"}},
        )
    )
    agent = lab.agent(node, flags=directory.flags)
    with daemon(node, ("127.0.0.1", 9000), body=SECRET.encode()):
        snapshot = agent.command("snapshot", *directory.flags).stdout
    token = (agent.directory / "run/secrets/kubernetes.io/serviceaccount/token").read_text()
    assert SECRET not in snapshot and token not in snapshot

    node.remove("/ran")
    code, report = replayed(snapshot)
    results = [probe["result"] for probe in report["probes"] if probe["name"].startswith("acme/")]
    assert results == ["pass", "pass", "warn", "pass", "pass"]
    assert code == 0 and not node.path("/ran").exists()


def test_an_invalid_config_is_masked_and_still_invalid_at_the_same_place(lab, node):
    node.write(node.network.config_file, f'{{"name": "n",\n "password": "{SECRET}",\n key: {SECRET}}}')
    agent = lab.agent(node)
    snapshot = agent.command("snapshot").stdout
    assert SECRET not in snapshot
    assert replayed(snapshot) == agent.check()


def test_a_fix_is_tried_on_it_and_profiles_says_the_same_on_the_node(lab, node):
    ready = {"name": "ready", "http": {"url": "http://127.0.0.1:9000/"}}
    directory = ProbeDir(acme=profile(ready, {"name": "uplink", "link": {"name": "eth0", "minMtu": 65000}}))
    agent = lab.agent(node, flags=directory.flags)
    with daemon(node, ("127.0.0.1", 9000)):
        (path := sandbox.scratch() / "snapshot.json").write_text(
            agent.command("snapshot", *directory.flags).stdout
        )
        listed = agent.command("profiles", *directory.flags).stdout
    assert "applies  kindnet (built in): match holds" in listed and "  fail     acme/uplink" in listed
    assert run(NETREADY, "profiles", "--from", path).stdout == listed

    fix = profile(
        ready, {"name": "uplink", "link": {"name": "eth0"}}, {"name": "new", "link": {"name": "acme0"}}
    )
    directory.set(acme=fix)
    said = run(NETREADY, "check", "--from", path, *directory.flags).stdout
    assert said.startswith("READY") and said.count("Skipped") == 1
    assert "Skipped  acme/new: the snapshot does not hold the read: link acme0" in said
