"""The commands that go through a real kubelet and containerd, and bare ones in the real pod."""

import contextlib
import json

from integration.faults import CNI_TAINT, break_cni, mend_cni
from integration.operating import netready, report
from integration.test_bundle import bundle
from integration.test_from_a_laptop import get, results, running
from integration.test_snapshot import replayed
from lab.relays import Relay


def test_a_broken_node_from_a_laptop_and_from_its_pod(cluster):
    node = cluster.nodes[0]
    agent = cluster.release.agent(node)
    break_cni(node)
    try:
        node.object.wait_for_condition("PodNetworkReady", "False", "BinaryMissing")
        assert CNI_TAINT in node.object.taints()
        with contextlib.closing(Relay(cluster.control_plane, "socks5")) as proxy:
            proxied = {"HTTPS_PROXY": f"socks5://{proxy.address}"}
            with running(cluster, "open", node.name, "--no-browser", **proxied) as opened:
                url = opened.wait_until(
                    lambda: "Ctrl-C" in opened.log() and opened.log().split()[0], "its URL"
                )
                assert [json.loads(get(f"{url}status")[1])["ready"] for _ in range(3)] == [False] * 3
            assert proxy.asked

        failure = results(report(cluster, "status", f"node/{node.name}"))["node/binaries"]
        assert failure[0] == "fail"
        assert (
            results(json.loads(agent.execute("netready", "check", "-ojson", check=False).stdout))[
                "node/binaries"
            ]
            == failure
        )
        files, manifest = bundle(cluster, node.name)
        for taken in (
            netready(cluster, "snapshot", f"node/{node.name}").stdout,
            agent.execute("netready", "snapshot").stdout,
            files[f"nodes/{node.name}/snapshot.json"],
        ):
            code, replay = replayed(taken)
            assert (code, results(replay)["node/binaries"]) == (1, failure)
        assert "portmap" in files[f"nodes/{node.name}/netready/{agent.get()['metadata']['name']}/agent.log"]
        assert {"netready/clusterroles.json", "netready/netready/daemonsets.json"} <= manifest["files"].keys()
        token = agent.token()
        assert [path for path, text in files.items() if token in text] == []
    finally:
        mend_cni(node)
