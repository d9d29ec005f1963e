"""Finds a pod's owning workload, and the host directories that agents must mount to see a CNI's daemon."""

import re
from pathlib import Path, PurePosixPath

from netready.commands.chart import chart
from netready.model import Json
from netready.report import scheduling
from netready.report.scheduling import pod_spec
from netready.report.workloads import names_of
from netready.util import yamlfile

DAEMONS = yamlfile.load_shipped(Path(__file__).with_name("mounts.yaml"), dict[str, dict[str, str]])
# A node has these taints until its network works. A pod that tolerates them may be needed to set it up.
_NO_NETWORK_YET = ("node.kubernetes.io/not-ready", "node.kubernetes.io/network-unavailable")


def runs_before_the_network(spec: Json) -> bool:
    return any(scheduling.tolerates_no_schedule(spec, key) for key in _NO_NETWORK_YET)


def made_from(pod: Json) -> tuple[str, str, str]:
    """Returns the kind, namespace and name of the workload whose template the pod comes from."""
    owner = scheduling.controller_of(pod)
    kind, name = owner.get("kind", ""), owner.get("name", "")
    if kind == "ReplicaSet":
        kind, name = "Deployment", name.rpartition("-")[0]
    return kind, pod["metadata"]["namespace"], name


def _host_paths(daemon_set: Json) -> list[str]:
    volumes = pod_spec(daemon_set).get("volumes") or ()
    return [
        re.sub("^/var/run", "/run", volume["hostPath"]["path"]) for volume in volumes if "hostPath" in volume
    ]


def missing_mounts(daemon_sets: list[Json]) -> list[Json]:
    """Lists the CNI daemons that run in the cluster and whose sockets the agents do not mount."""
    agents = list(filter(scheduling.is_agent, daemon_sets))
    mounted = [path for daemon_set in agents for path in _host_paths(daemon_set)]
    running = [" ".join(names_of(daemon_set)) for daemon_set in daemon_sets if daemon_set not in agents]
    paths = chart()["platforms"]["daemons"]
    return [
        {"value": "hostMounts.daemons", "add": name, "path": paths[name], "shows": daemon["shows"]}
        for name, daemon in DAEMONS.items()
        if any(re.search(daemon["runs"], text) for text in running)
        and not any(PurePosixPath(paths[name]).is_relative_to(path) for path in mounted)
    ]
