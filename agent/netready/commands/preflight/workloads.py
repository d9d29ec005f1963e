"""Tells from a workload's name, images and spec what part it plays."""

import re
from pathlib import Path, PurePosixPath

from netready import names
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
# What a node has until its network works. Only a pod that cannot wait for that has cause to tolerate them.
_NO_NETWORK_YET = ("node.kubernetes.io/not-ready", "node.kubernetes.io/network-unavailable")


def _names(item: Json) -> list[str]:
    return [item["metadata"]["name"], *(one.get("image", "") for one in pod_spec(item).get("containers", ()))]


def is_bystander(item: Json) -> bool:
    """One image is not enough, or a sidecar would hide the CNI."""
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
        one["name"]
        for one in spec.get("volumes") or ()
        if _PATTERNS["cniDirectories"].search((one.get("hostPath") or {}).get("path", ""))
    }
    return any(
        mount["name"] in volumes and not mount.get("readOnly")
        for container in (*spec.get("initContainers", ()), *spec.get("containers", ()))
        for mount in container.get("volumeMounts") or ()
    )


def runs_before_the_network(spec: Json) -> bool:
    taints = ({"key": key, "effect": "NoSchedule"} for key in _NO_NETWORK_YET)
    return any(scheduling.tolerates(spec, taint) for taint in taints)


def is_autoscaler(item: Json) -> bool:
    programs = [word for one in pod_spec(item).get("containers", ()) for word in one.get("command", ())[:1]]
    return any(_PATTERNS["autoscaler"].search(name) for name in (*_names(item), *programs))


def controller_of(item: Json) -> Json:
    owners = item["metadata"].get("ownerReferences") or ()
    return next((owner for owner in owners if owner.get("controller")), {})


def made_from(pod: Json) -> tuple[str, str, str]:
    """The kind, namespace and name of the workload whose template the pod comes from."""
    owner = controller_of(pod)
    kind, name = owner.get("kind", ""), owner.get("name", "")
    if kind == "ReplicaSet":
        kind, name = "Deployment", name.rpartition("-")[0]
    return kind, pod["metadata"]["namespace"], name


# MERGED: Which CNI daemons run in a cluster whose agents cannot reach their sockets.


DAEMONS = yamlfile.load_shipped(Path(__file__).with_name("mounts.yaml"), dict[str, dict[str, str]])


def _host_paths(daemon_set: Json) -> list[str]:
    volumes = scheduling.pod_spec(daemon_set).get("volumes") or ()
    return [re.sub("^/var/run", "/run", one["hostPath"]["path"]) for one in volumes if "hostPath" in one]


def missing_mounts(daemon_sets: list[Json]) -> list[Json]:
    agents = [one for one in daemon_sets if scheduling.is_selected(one, names.AGENT_SELECTOR)]
    mounted = [path for one in agents for path in _host_paths(one)]
    running = [scheduling.name_and_images(one) for one in daemon_sets if one not in agents]
    return [
        {"value": "hostMounts.daemons", "add": name, "path": daemon["path"], "shows": daemon["shows"]}
        for name, daemon in DAEMONS.items()
        if any(re.search(daemon["runs"], text) for text in running)
        and not any(PurePosixPath(daemon["path"]).is_relative_to(path) for path in mounted)
    ]
