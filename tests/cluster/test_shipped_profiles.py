"""Vendors' ConfigMaps, under the chart's own RBAC, mounts and image."""

import json

from fulllab.helm import NAMESPACE
from integration.vendoring import probes_of, profile

CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
SCRIPTS = {
    "works.sh": "#!/bin/bash\necho 'all is well'\n",
    "lacks.sh": "#!/bin/sh\nacmectl status || exit 1\n",
}


def test_a_labelled_profile_is_read_and_a_mounted_script_runs(cluster):
    agent = cluster.release.agent(cluster.nodes[0])
    runs = [
        {"name": name, "severity": "warn", "exec": {"command": [f"/etc/netready/profiles/{name}"]}}
        for name in SCRIPTS
    ]
    labelled = {"name": "vendor", "labels": {"netready/profile": "true"}}

    try:
        mounted = SCRIPTS | {"scripts.yaml": profile(*runs, name="scripts")}
        cluster.api.create(CONFIG_MAPS, {"metadata": {"name": "netready-profiles"}, "data": mounted})
        delivered = {"acme.yaml": profile({"link": {"name": "lo"}}, match={"networkName": "kindnet"})}
        cluster.api.create(CONFIG_MAPS, {"metadata": labelled, "data": delivered})
        # The kubelet would take a minute to refresh the volume.
        cluster.release.replace_agents(agent.node)
        wanted = {"acme/probe", "scripts/works.sh", "scripts/lacks.sh"}
        agent.wait_for_status(lambda status: wanted <= probes_of(status).keys(), "both profiles")

        found = probes_of(json.loads(agent.execute("netready", "check", "-ojson", check=False).stdout))
        assert (found["acme/probe"]["result"], found["scripts/works.sh"]["message"]) == (
            "pass",
            "all is well",
        )
        assert found["scripts/lacks.sh"]["reason"] == "CommandNotRun"
        assert "acmectl: not found" in found["scripts/lacks.sh"]["message"]
        assert "ConfigMap vendor/acme.yaml" in agent.execute("netready", "snapshot").stdout
    finally:
        for name in ("netready-profiles", "vendor"):
            cluster.api.delete(f"{CONFIG_MAPS}/{name}")
        cluster.release.replace_agents(agent.node)
