"""Collects what is about the whole cluster. The kinds are listed here, and Secrets are not among them."""

import asyncio
import contextlib
from collections.abc import Callable, Collection
from functools import partial

from netready.commands.shared import cluster
from netready.commands.support import scrub
from netready.commands.support.archive import Archive
from netready.kube.client import Api, Params
from netready.kube.errors import ApiError
from netready.kube.leases import leases_path
from netready.model import Json

OURS = "app.kubernetes.io/name=netready"
MOST_OBJECTS = 1000

_ADMISSION, _RBAC = "admissionregistration.k8s.io", "rbac.authorization.k8s.io"
_NAMESPACED = {
    "/api/v1": ("configmaps", "pods", "resourcequotas"),
    "/apis/apps/v1": ("daemonsets",),
    "/apis/batch/v1": ("jobs",),
    "/apis/networking.k8s.io/v1": ("networkpolicies",),
    f"/apis/{_RBAC}/v1": ("roles", "rolebindings"),
}
_CLUSTER_WIDE = {
    f"/apis/{_ADMISSION}/v1": ("validatingadmissionpolicies", "validatingadmissionpolicybindings"),
    "/apis/node.k8s.io/v1": ("runtimeclasses",),
    f"/apis/{_RBAC}/v1": ("clusterroles", "clusterrolebindings"),
    "/apis/scheduling.k8s.io/v1": ("priorityclasses",),
}
_MUTATING = ("mutatingadmissionpolicies", "mutatingadmissionpolicybindings")
_MUTATING_VERSIONS = ("v1", "v1beta1", "v1alpha1")


async def collect(api: Api, archive: Archive, namespaces: Collection[str]) -> None:
    ours = {"labelSelector": OURS}
    lists = {
        f"netready/{kind}.json": (f"{group}/{kind}", ours)
        for group, kinds in _CLUSTER_WIDE.items()
        for kind in kinds
    }
    for namespace in namespaces:
        for group, kinds in _NAMESPACED.items():
            for kind in kinds:
                lists[f"netready/{namespace}/{kind}.json"] = (f"{group}/namespaces/{namespace}/{kind}", ours)
    lists["cluster/sandbox-events.json"] = (
        "/api/v1/events",
        {"fieldSelector": "reason=FailedCreatePodSandBox"},
    )
    lists["cluster/node-events.json"] = (
        "/api/v1/namespaces/default/events",
        {"fieldSelector": "involvedObject.kind=Node"},
    )
    async with asyncio.TaskGroup() as tasks:
        for name, (path, params) in lists.items():
            tasks.create_task(save_list(api, archive, name, path, params))
        for namespace in namespaces:
            # The namespace may be shared, and these two carry no label of the chart's.
            events, leases = f"/api/v1/namespaces/{namespace}/events", leases_path(namespace)
            for kind, path in (("events", events), ("leases", leases)):
                tasks.create_task(
                    save_list(api, archive, f"netready/{namespace}/{kind}.json", path, {}, _is_ours)
                )
        for kind in _MUTATING:
            name = f"netready/{kind}.json"
            tasks.create_task(archive.collect(name, partial(_mutating, api, archive, name, kind)))


def _is_ours(item: Json) -> bool:
    return "netready" in (item.get("involvedObject") or item["metadata"]).get("name", "")


async def save_list(
    api: Api, archive: Archive, name: str, path: str, params: Params, keep: Callable[[Json], bool] = bool
) -> None:
    await archive.collect(name, partial(_listed, api, archive, name, path, params, keep))


async def _listed(
    api: Api, archive: Archive, name: str, path: str, params: Params, keep: Callable[[Json], bool] = bool
) -> list[Json]:
    found: list[Json] = []
    try:
        async with contextlib.aclosing(cluster.items(api, path, params)) as items:
            async for item in items:
                if len(found) == MOST_OBJECTS:
                    archive.shortened[name] = f"only the first {MOST_OBJECTS}"
                    break
                if keep(item):
                    found.append(scrub.kubernetes_object(item))
    except ApiError as error:
        # The cluster has no such kind.
        if error.status != 404:
            raise
    return sorted(found, key=lambda one: one.get("lastTimestamp") or one.get("eventTime") or "")


async def _mutating(api: Api, archive: Archive, name: str, kind: str) -> list[Json]:
    for version in _MUTATING_VERSIONS:
        if found := await _listed(
            api, archive, name, f"/apis/{_ADMISSION}/{version}/{kind}", {"labelSelector": OURS}
        ):
            return found
    return []
