"""What can befall one node of the Acme CNI, and what netready must make of it. Each story mends its node."""

import contextlib

from fulllab import acme
from fulllab.proof import (
    SUSPECT,
    hard_taints_seen,
    proof,
    trial,
    wait_for_a_working_trial,
    wait_on,
    wait_until_gated,
    wait_until_settled,
)
from integration.operating import netready, report
from lab.controlplane import SERVICE_IP
from lab.nodeobject import taint_keys

CNI, DATAPATH, STARTING = "netready/cni", "netready/datapath", "netready/starting"


@contextlib.contextmanager
def _dropping(node, hook, match=""):
    chain = f"chain fault {{ type filter hook {hook} priority raw; {match} drop; }}"
    node.run("nft -f -", input=f"table inet fault {{\n{chain}\n}}\n")
    try:
        yield
    finally:
        node.run("nft delete table inet fault")


@contextlib.contextmanager
def _never_gated(node):
    with node.object.watch() as history:
        yield history
        wait_until_settled(node)
    assert hard_taints_seen(history) == set()


def _wait_for_sandbox_conviction(node):
    return wait_until_gated(node, CNI, "CNIPluginReady", "PodSandboxFailing")


def add_fails_while_the_agent_is_killed(cluster, node):
    acme.spoil(node, "fail")
    victim = cluster.create_workload("refused", node)
    wait_on(node, lambda: SUSPECT in node.object.taints(), "the soft taint")
    wait_on(node, lambda: cluster.release.pods("trial", node), "the trial pod")
    # From here on no other pod asks.
    victim.delete()
    cluster.release.agent(node).kill()

    assert acme.ERROR in _wait_for_sandbox_conviction(node)
    assert acme.ERROR in netready(cluster, "trial", f"node/{node.name}", code=1).stdout
    wait_on(node, lambda: node.name not in cluster.release.turn_holders(), "the turn to be given up")

    acme.mend(node)


def add_hangs(cluster, node):
    acme.spoil(node, "hang")
    victim = cluster.create_workload("hanging", node)

    _wait_for_sandbox_conviction(node)

    acme.mend(node)
    victim.wait_until_running()


def one_add_fails(cluster, node):
    with _never_gated(node) as history:
        acme.spoil(node, "fail-once")
        cluster.create_workload("unlucky", node)
        wait_on(node, lambda: any(taint_keys(event["object"]) for event in history), "the soft taint")


def a_short_outage(cluster, node):
    """As long as a restart of the CNI's pod. The trial pod meets it too."""
    with _never_gated(node):
        earlier = trial(node)
        acme.spoil_for(node, seconds=15)
        victim = cluster.create_workload("delayed", node)
        wait_for_a_working_trial(node, after=earlier)
        victim.wait_until_running()


def a_tenants_pods_keep_failing(cluster, node):
    with _never_gated(node):
        earlier = trial(node)
        acme.spoil(node, "fail-for tenant")
        tenants = [cluster.create_workload(f"tenant-{serial}", node) for serial in range(2)]
        wait_for_a_working_trial(node, after=earlier)
        wait_until_settled(node)

        with node.object.watch() as afterwards:
            # Three more tries of each pod, which outlast the pause between two trials.
            enough = len(acme.failures(node)) + 6
            wait_on(node, lambda: len(acme.failures(node)) >= enough, "more of the tenant's failures")
        assert not any(taint_keys(event["object"]) for event in afterwards)

    for tenant in tenants:
        tenant.delete()
    acme.mend(node)


def new_pods_are_cut_off(cluster, node):
    """As when a CNI's policy agent is dead: the pods that it knew work, and no new one does."""
    (canary,) = cluster.release.pods("canary", node)
    with _dropping(node, "prerouting", f'iifname "veth*" ip saddr != {canary["status"]["podIP"]}'):
        assert report(cluster, "trial", node.name, code=1)["reason"] == "NewPodCutOff"
        wait_until_gated(node, DATAPATH, "ConnectivityReady", "NewPodCutOff")


def the_runtime_has_not_read_its_new_config(cluster, node):
    path = "/etc/containerd/config.toml"
    config = node.path(path).read_text()
    node.install_plugin("loopback", "/opt/cni/bin/next")
    with _never_gated(node):
        node.write(path, config.replace("/opt/cni/bin", "/opt/cni/bin/next"))
        (overruled,) = wait_on(node, lambda: proof(node).get("overruled"), "a probe to be overruled")

    assert overruled["probe"] == "node/binaries"
    assert overruled["time"] in netready(cluster, "explain", f"node/{node.name}").stdout
    cluster.create_workload("undisturbed", node).wait_until_running()
    node.write(path, config)
    wait_on(node, lambda: not proof(node).get("overruled"), "the overruling to end")


def no_pod_has_ever_started(cluster, node):
    """For a node that has joined with the start-up taint and a failing ADD."""
    message = wait_until_gated(node, STARTING, "CNIPluginReady", "PodSandboxFailing")

    assert acme.ERROR in message
    acme.mend(node)


def the_pool_is_full(cluster, node):
    # A trial pod that is still ending would free an address.
    wait_on(node, lambda: not cluster.release.pods("trial", node), "the last trial pod to go")
    pool = node.path(node.network.lease_dir)
    leaked = [pool / str(address) for address in list(node.pod_cidrs[4].hosts())[1:]]
    leaked = [lease for lease in leaked if not lease.exists()]
    for lease in leaked:
        lease.write_text("leaked\r\neth0")

    victim = cluster.create_workload("one-too-many", node)
    assert "no IP addresses available" in _wait_for_sandbox_conviction(node)
    victim.delete()

    # The one address that this frees is netready's own, whichever of its pods gets it.
    with node.object.watch() as history:
        (old,) = cluster.release.pods("canary", node)
        cluster.release.delete_pod(old)

        def has_a_new_canary():
            pods = cluster.release.pods("canary", node)
            return [
                pod["status"]["phase"] for pod in pods if pod["metadata"]["uid"] != old["metadata"]["uid"]
            ]

        wait_on(node, lambda: has_a_new_canary() == ["Running"], "a new canary")
        assert report(cluster, "trial", node.name, code=1)["reason"] == "PodSandboxFailing"
    assert all(CNI in taint_keys(event["object"]) for event in history)

    for lease in leaked:
        lease.unlink()


def no_trial_pod_is_admitted(cluster, node):
    with _never_gated(node):
        before = acme.failures(node)
        acme.spoil(node, "fail")
        victim = cluster.create_workload("unproven", node)
        wait_on(node, lambda: acme.failures(node) != before, "an ADD to fail")

        found = report(cluster, "trial", node.name, code=3)

        assert found["reason"] == "TrialUnavailable"
        assert found["message"] in netready(cluster, "preflight").stdout
        assert node.object.taints() == {SUSPECT}
        acme.mend(node)
        victim.wait_until_running()


def a_bad_path_has_no_second_witness(cluster, node):
    with _never_gated(node), _dropping(node, "forward"):
        wait_on(node, lambda: trial(node).get("reason") == "TrialUnavailable", "the trial to be given up")
        assert node.object.taints() == {SUSPECT}


def forwarded_packets_are_dropped(_, node):
    with _dropping(node, "forward"):
        wait_until_gated(node, DATAPATH, "ConnectivityReady", "NoPath")


def services_are_dead(_, node):
    with _dropping(node, "prerouting", f"ip daddr {SERVICE_IP}"):
        wait_until_gated(node, DATAPATH, "ConnectivityReady", "ServiceUnreachable")
