"""`helm upgrade` from the last release's own chart and image, at the default timing, and the way back.

These nodes alone run containerd 1, so that both major versions are tested.
"""

import contextlib

import pytest

from fulllab import helm, images, prepare
from fulllab.cluster import Cluster
from fulllab.release import PATIENCE
from lab.nodeobject import NODES, ago, conditions_by_type, taint_keys
from lab.waiting import wait_for

pytestmark = pytest.mark.xdist_group("packaging")

VALUES = {"preset": "kind"}
GATE, PEERS = "netready/datapath", "netready/peers"


@pytest.fixture
def cluster():
    if reason := prepare.obstacle():
        pytest.skip(reason)
    if not prepare.has_last_release():
        pytest.skip(f"This checkout lacks commit {prepare.LAST_RELEASE}: git fetch --unshallow")
    with contextlib.closing(Cluster("old", more_images=images.archives(prepare.last_release()))) as cluster:
        for node in cluster.add_nodes(2, old_runtime=True):
            assert node.runtime_version().startswith("1.")
            # A new agent does not judge its route to a peer that has only just joined.
            wait_for(lambda node=node: is_ready(node), f"{node.name} to turn Ready", PATIENCE, node.logs)
            node.object.patch_conditions({"type": "Ready", "lastTransitionTime": ago(3600)})
        yield cluster


def is_ready(node):
    return node.object.conditions().get("Ready", {}).get("status") == "True"


def annotations(manifest):
    return manifest["metadata"].get("annotations", {})


def has_an_old_agent(manifest):
    return "netready/agent" not in annotations(manifest)


def verdict(manifest):
    """All of a Node that a flap would show in, but for what follows its trials and its replaced canary."""
    labels = manifest["metadata"]["labels"].items() - {("netready/trial", "true")}
    conditions = {
        (name, condition["status"], condition["lastTransitionTime"])
        for name, condition in conditions_by_type(manifest["status"]).items()
        if name.startswith("netready/") and name != "netready/ConnectivityReady"
    }
    return taint_keys(manifest), conditions, labels


def wait_until_all_run(cluster, image):
    """The agents and the canaries have that image, and each agent has judged its node."""

    def running():
        pods = cluster.release.pods("agent") + cluster.release.pods("canary")
        found = [(pod["spec"]["containers"][0]["image"], pod["status"]["phase"]) for pod in pods]
        return found == [(image, "Running")] * 2 * len(cluster.nodes)

    wait_for(running, f"every pod to run {image}", PATIENCE)
    agents = [cluster.release.agent(node) for node in cluster.nodes]
    for agent in agents:
        agent.wait_for_status(lambda status: status["ready"] is not None, "a verdict")
        assert agent.container()["restartCount"] == 0
        assert agent.execute("netready", "--version").stdout.split()[-1] == image.rpartition(":")[2]


def test_a_gated_node_stays_gated_through_an_upgrade_and_nothing_flaps(cluster):
    release, (broken, healthy) = cluster.release, cluster.nodes
    old_image, new_image = images.agent_image(prepare.last_release()), images.agent_image()
    assert old_image != new_image, "nodes would keep the old image: give the release a new version"
    release.run_helm("install", prepare.last_release() / "daemonset/chart", values=VALUES)
    wait_until_all_run(cluster, old_image)
    for node in cluster.nodes:
        node.object.wait_for_condition("PodNetworkReady", "True")
    broken.ip(f"route delete {healthy.pod_cidrs[4]}")
    broken.object.wait_for_taints(GATE)
    broken.object.wait_for_condition("PodNetworkReady", "False")
    healthy.object.wait_for_taints()
    before = {node.name: verdict(node.object.get()) for node in cluster.nodes}

    with cluster.api.watch(NODES) as events:
        release.run_helm("upgrade", helm.CHART, values=VALUES)
        wait_until_all_run(cluster, new_image)
        release.wait_for_leader()
        seen = [event["object"] for event in events]

    for manifest in seen:
        assert verdict(manifest) == before[manifest["metadata"]["name"]]
    # The controller was at work while an old agent still ran, which would delete whatever it wrote.
    first_write = next(index for index, manifest in enumerate(seen) if PEERS in annotations(manifest))
    meanwhile = {manifest["metadata"]["name"]: manifest for manifest in seen[:first_write]}
    assert any(map(has_an_old_agent, meanwhile.values()))
    assert not any(PEERS in annotations(manifest) for manifest in filter(has_an_old_agent, seen))
    assert release.slot_holders() == [broken.name]
    token = release.agent(healthy).token()
    evict = ("taint", "node", broken.name, f"{GATE}:NoExecute", "--dry-run=server", f"--token={token}")
    assert "a netready agent" in cluster.control_plane.kubectl(*evict, check=False).stderr

    # The new agent lifts the taint that the old one added, and gates the node again for a new fault.
    cluster.restore(broken)
    broken.object.wait_for_taints()
    wait_for(lambda: release.slot_holders() == [], "the slot to be released", PATIENCE)
    broken.ip(f"route delete {healthy.pod_cidrs[4]}")
    broken.object.wait_for_taints(GATE)

    # After a rollback, the old agent lifts the taint that the new one added.
    release.run_helm("rollback")
    wait_until_all_run(cluster, old_image)
    assert (broken.object.taints(), healthy.object.taints()) == ({GATE}, set())
    wait_for(lambda: not release.pods("controller"), "the controller to go", PATIENCE)
    for node in cluster.nodes:
        wait_for(lambda node=node: PEERS not in annotations(node.object.get()), "its entry to go", PATIENCE)
    cluster.restore(broken)
    broken.object.wait_for_taints()
