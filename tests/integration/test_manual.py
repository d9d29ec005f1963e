"""The manual's commands, pasted in order against a real API server and real agents."""

import json

import pytest
import yaml

from fulllab.helm import helm, only, render
from integration.faults import CNI_TAINT, break_cni, wait_until_gated
from integration.operating import DAEMON_SETS
from lab.accounts import NAMESPACE
from lab.manual_pages import PAGES, ROOT, RUN_ELSEWHERE, Reader, blocks

CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"


def follow_install(lab):
    kubeconfig = lab.control_plane.kubeconfig
    node = lab.add_node()
    agent = lab.start_agent(node).wait_until_ready()
    steps = Reader("install.md", kubeconfig).follow()

    def config():
        return yaml.safe_load(lab.api.get(f"{CONFIG_MAPS}/netready")["data"]["config.yaml"])

    try:
        assert next(steps)[0] == "Step 1: observe" and config()["taints"] == {"enabled": False}
        agents = json.dumps(lab.api.get(f"{DAEMON_SETS}/netready")["spec"])
        assert "--trials" in agents and "--canary" in agents and "--dry-run" not in agents
        heading, report = next(steps)
        assert heading == "Step 2: read the report" and "1 ready" in report, report
        assert next(steps)[0] == "Step 3: turn taints on" and "taints" not in (config() or {})

        # The page promises that this works with no agent.
        agent.stop()
        node.object.add_taint(CNI_TAINT, "NoSchedule")
        assert next(steps)[0] == "Roll back" and node.object.taints() == set()
        assert next(steps)[0] == "Keep the taints off" and config()["taints"] == {"enabled": False}
    finally:
        # No kubelet would run the Job, which is the case that the page goes on with.
        helm(
            "uninstall",
            "netready",
            "-n",
            NAMESPACE,
            "--no-hooks",
            "--ignore-not-found",
            kubeconfig=kubeconfig,
        )
    assert "netready/PodNetworkReady" in node.object.conditions()
    assert [heading for heading, _ in steps] == ["Clean up by hand"]
    assert "netready/PodNetworkReady" not in node.object.conditions()


def follow_debugging(lab):
    node = lab.add_node()
    lab.give_pod(lab.start_agent(node).wait_until_ready())
    break_cni(node)
    wait_until_gated(node)
    lab.create_pod("web", node)
    reader = Reader("debugging.md", lab.control_plane.kubeconfig, {"worker-1": node.name})
    steps = reader.follow()

    for symptom, answer in (
        ("Find and fix a fault", "BinaryMissing"),
        ("A node is tainted", "BinaryMissing"),
        ("A pod is stuck in ContainerCreating", "to evict"),
        ("A pod is Pending", "BinaryMissing"),
    ):
        heading, output = next(steps)
        assert heading == symptom and answer in output, output
    assert "BinaryMissing" in next(steps)[1] and (reader.directory / "case.tar.gz").exists()
    node.object.wait_for_taints()
    assert len(list(steps)) == 1
    node.object.wait_for_taints(CNI_TAINT)


def follow_vendors(lab):
    kubeconfig = lab.control_plane.kubeconfig
    try:
        outputs = dict(Reader("vendors.md", kubeconfig).follow())
        assert "PASSED  3 cases" in outputs["Test it"] and "PASSED  8 cases" in outputs["Ship it"]
        assert lab.api.items(f"{CONFIG_MAPS}?labelSelector=netready/profile=true")
    finally:
        helm("uninstall", "acme", "--ignore-not-found", kubeconfig=kubeconfig)


FOLLOWERS = {"install.md": follow_install, "debugging.md": follow_debugging, "vendors.md": follow_vendors}
BLOCKS = [block for page in PAGES for block in blocks(page.name)]


@pytest.mark.parametrize("page", FOLLOWERS)
def test_a_pages_commands_do_what_it_says(lab, page):
    FOLLOWERS[page](lab)


def test_each_shell_block_is_run_or_says_why_not():
    unfollowed = [(one.page, one.heading) for one in BLOCKS if one.is_runnable and one.page not in FOLLOWERS]

    assert set(unfollowed) <= RUN_ELSEWHERE.keys()
    for (page, heading), test in RUN_ELSEWHERE.items():
        assert f'commands_under("{page}", "{heading}")' in (ROOT / test).read_text()
    # Commands under any other label would go unnoticed.
    assert {block.language for block in BLOCKS} <= {"sh", "text", "yaml", "python", "dockerfile"}


def test_the_chart_takes_the_values_for_one_pool():
    (block,) = (one for one in blocks("install.md") if one.heading == "One pool at a time")
    config = yaml.safe_load(only(render(yaml.safe_load(block.text)), "ConfigMap")["data"]["config.yaml"])

    assert not config["taints"]["enabled"] and config["pools"][0]["taints"]["enabled"]


def test_the_chart_takes_the_values_for_monitoring_and_gitops():
    (monitoring,) = (yaml.safe_load(block.text) for block in blocks("monitoring.md"))
    argo, flux = (
        yaml.safe_load((ROOT / f"docs/examples/gitops/{name}.yaml").read_text())
        for name in ("argocd", "flux")
    )

    assert {"PodMonitor", "PrometheusRule"} <= {one["kind"] for one in render(monitoring)}
    assert argo["spec"]["source"]["helm"]["valuesObject"] == flux["spec"]["values"]
    assert "registry.example.com/netready:TAG" in json.dumps(render(flux["spec"]["values"]))
