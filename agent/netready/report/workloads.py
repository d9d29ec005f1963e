"""Recognises the network's own workloads, and autoscalers, by their names, images and specs."""

import re
from pathlib import Path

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
_CRITICAL = ("system-node-critical", "system-cluster-critical")


def names_of(item: Json) -> list[str]:
    return [
        item["metadata"]["name"],
        *(container.get("image", "") for container in pod_spec(item).get("containers", ())),
    ]


def is_bystander(item: Json) -> bool:
    """Whether the workload is known to play no part in setting the network up, as with a metrics exporter.

    Either its name or all of its images must match the list in workloads.yaml. If one image were enough, a
    CNI with a monitoring sidecar would match.
    """
    by_name, *by_images = (bool(_PATTERNS["bystanders"].search(name)) for name in names_of(item))
    return by_name or (bool(by_images) and all(by_images))


def sets_up_the_network(item: Json) -> bool:
    is_known = any(
        _PATTERNS["networking"].search(name) and not _PATTERNS["bystanders"].search(name)
        for name in names_of(item)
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


def is_autoscaler(item: Json) -> bool:
    programs = [
        word
        for container in pod_spec(item).get("containers", ())
        for word in container.get("command", ())[:1]
    ]
    return any(_PATTERNS["autoscaler"].search(name) for name in (*names_of(item), *programs))


def is_in_trusted_namespace(item: Json) -> bool:
    return bool(_PATTERNS["namespaces"].fullmatch(item["metadata"].get("namespace", "")))


def is_cure(item: Json) -> bool:
    """Whether this pod or workload may repair the network, so that the controller lets it past the taints.

    A tenant can choose any name, image and priority class. So the workload must also have something that
    takes privilege: hostNetwork, a hostPath volume, or a namespace such as kube-system. Pod Security does not
    enforce its rules on a workload's template, so only an existing pod proves the right to hostNetwork or
    hostPath.
    """
    spec = pod_spec(item)
    if spec.get("hostNetwork"):
        return spec.get("priorityClassName") in _CRITICAL or sets_up_the_network(item)
    if is_in_trusted_namespace(item):
        return sets_up_the_network(item)
    return _writes_cni_files(spec)
