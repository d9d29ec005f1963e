"""Recognises workloads by their names, images and specs: the network's own, autoscalers and CNI daemons."""

import re
from pathlib import Path, PurePosixPath

from netready.commands.chart import chart
from netready.model import Json
from netready.report import scheduling
from netready.report.scheduling import pod_spec
from netready.util import yamlfile

_PATTERNS = {
    kind: re.compile("|".join(patterns))
    for kind, patterns in yamlfile.load_shipped(
        Path(__file__).with_name("workloads.yaml"), dict[str, list[str]]
    ).items()
}
DAEMONS = yamlfile.load_shipped(Path(__file__).with_name("mounts.yaml"), dict[str, dict[str, str]])
# A node has these taints until its network works. A pod that tolerates them may be needed to set it up.
_NO_NETWORK_YET = ("node.kubernetes.io/not-ready", "node.kubernetes.io/network-unavailable")


def _names(item: Json) -> list[str]:
    return [
        item["metadata"]["name"],
        *(container.get("image", "") for container in pod_spec(item).get("containers", ())),
    ]


def is_bystander(item: Json) -> bool:
    """Whether the workload is known to play no part in setting the network up.

    If its name does not tell, all of its images must match. Otherwise a monitoring sidecar would hide a CNI.
    """
    by_name, *by_images = (bool(_PATTERNS["bystanders"].search(name)) for name in _names(item))
    return by_name or (bool(by_images) and all(by_images))


def sets_up_the_network(item: Json) -> bool:
    is_known = any(
        _PATTERNS["networking"].search(name) and not _PATTERNS["bystanders"].search(name)
        for name in _names(item)
    )
    return is_known or _writes_cni_files(pod_spec(item))


def _writes_cni_files(spec: Json) -> bool:
    volumes = {
        volume["name"]
        for volume in spec.get("volumes") or ()
        if _PATTERNS["cniDirectories"].search((volume.get("hostPath") or {}).get("path", ""))
    }
    return any(
        mount["name"] in volumes and not mount.get("readOnly")
        for container in scheduling.all_containers(spec)
        for mount in container.get("volumeMounts") or ()
    )


def runs_before_the_network(spec: Json) -> bool:
    return any(scheduling.tolerates_no_schedule(spec, key) for key in _NO_NETWORK_YET)


def is_autoscaler(item: Json) -> bool:
    programs = [
        word
        for container in pod_spec(item).get("containers", ())
        for word in container.get("command", ())[:1]
    ]
    return any(_PATTERNS["autoscaler"].search(name) for name in (*_names(item), *programs))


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
    running = [" ".join(_names(daemon_set)) for daemon_set in daemon_sets if daemon_set not in agents]
    paths = chart()["platforms"]["daemons"]
    return [
        {"value": "hostMounts.daemons", "add": name, "path": paths[name], "shows": daemon["shows"]}
        for name, daemon in DAEMONS.items()
        if any(re.search(daemon["runs"], text) for text in running)
        and not any(PurePosixPath(paths[name]).is_relative_to(path) for path in mounted)
    ]
