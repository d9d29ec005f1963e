"""Collects a bundle's files, for the cluster and for each node.

Secrets are not among the kinds that it reads.
"""

import asyncio
import contextlib
from argparse import Namespace
from collections.abc import Callable, Collection
from functools import partial

from netready.commands.bundle import scrub
from netready.commands.bundle.archive import Archive
from netready.commands.shared import cluster, remote_agent
from netready.kube.client import Api, Params
from netready.kube.errors import ApiError
from netready.kube.leases import leases_path
from netready.kube.portforward import pod_path
from netready.model import Json
from netready.report import scheduling, terminal
from netready.util.errors import UserError

OURS = "app.kubernetes.io/name=netready"
MOST_OBJECTS = 1000
_MOST_LOG_BYTES = 2 * 1024 * 1024
# Without a limit of ours, the API server would wait far longer for the log of a node that is down.
_LOG_TIMEOUT = 20.0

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


async def cluster_objects(api: Api, archive: Archive, namespaces: Collection[str]) -> None:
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
            # Events and Leases lack the chart's labels, and the namespace may be shared, so ours are picked
            # by name.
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
        # A 404 only means that the cluster has no such kind.
        if error.status != 404:
            raise
    return sorted(found, key=lambda item: item.get("lastTimestamp") or item.get("eventTime") or "")


async def _mutating(api: Api, archive: Archive, name: str, kind: str) -> list[Json]:
    for version in _MUTATING_VERSIONS:
        if found := await _listed(
            api, archive, name, f"/apis/{_ADMISSION}/{version}/{kind}", {"labelSelector": OURS}
        ):
            return found
    return []


class NodeCollector:
    def __init__(self, api: Api, archive: Archive, name: str, arguments: Namespace) -> None:
        self._api = api
        self._archive = archive
        self._name = name
        self._arguments = arguments
        self._folder = f"nodes/{name}"
        self._here = {"fieldSelector": f"spec.nodeName={name}"}

    async def collect(self, namespaces: Collection[str]) -> None:
        about_it = {"fieldSelector": f"involvedObject.kind=Node,involvedObject.name={self._name}"}
        events = "/api/v1/namespaces/default/events"
        await asyncio.gather(
            self._archive.collect(f"{self._folder}/node.json", self._node),
            save_list(self._api, self._archive, f"{self._folder}/events.json", events, about_it),
            self._ask_the_agent(),
            self._host_pods(),
            *map(self._our_pods, namespaces),
        )

    async def _node(self) -> Json:
        return scrub.kubernetes_object(await cluster.node_named(self._api, self._name))

    async def _ask_the_agent(self) -> None:
        archive, folder, link = (
            self._archive,
            self._folder,
            remote_agent.AgentConnection(self._api, self._name),
        )

        async def status() -> Json:
            return scrub.status(await link.status())

        async def snapshot() -> str:
            return scrub.snapshot(remote_agent.as_snapshot(await link.fetch("/snapshot"), self._name))

        try:
            if report := await archive.attempt(f"{folder}/status.json", status):
                archive.add(f"{folder}/status.json", report)
                archive.add(f"{folder}/status.txt", terminal.plain(terminal.lines(report, True)))
                await archive.collect(f"{folder}/snapshot.json", snapshot)
            else:
                archive.miss(f"{folder}/snapshot.json", archive.missing[f"{folder}/status.json"])
        finally:
            await link.aclose()

    async def _pods(self, path: str, selector: dict[str, str]) -> list[Json]:
        return [pod async for pod in cluster.items(self._api, path, self._here | selector)]

    async def _our_pods(self, namespace: str) -> None:
        read = partial(self._pods, f"/api/v1/namespaces/{namespace}/pods", {"labelSelector": OURS})
        pods = await self._archive.attempt(f"{self._folder}/{namespace}/", read) or []
        for pod in pods:
            self._archive.add(f"{self._folder_of(pod)}/pod.json", scrub.kubernetes_object(pod))
        await asyncio.gather(*map(self._logs, pods))

    async def _host_pods(self) -> None:
        """Lists the pods on the host's network, which include the CNI and kube-proxy under whatever names."""
        path = f"{self._folder}/host-network-pods.json"
        pods = [
            pod
            for pod in await self._archive.attempt(path, partial(self._pods, "/api/v1/pods", {})) or ()
            if pod["spec"].get("hostNetwork") and not scheduling.is_selected(pod, OURS)
        ]
        if pods:
            self._archive.add(path, [scrub.foreign_pod(pod) for pod in pods])
        if self._arguments.cni_logs:
            await asyncio.gather(*map(self._logs, filter(_mounts_cni_files, pods)))

    def _folder_of(self, pod: Json) -> str:
        return f"{self._folder}/{pod['metadata']['namespace']}/{pod['metadata']['name']}"

    async def _logs(self, pod: Json) -> None:
        spec, status = pod["spec"], pod["status"]
        states = {
            container["name"]: container
            for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
        }
        for name in (
            container["name"] for container in (*spec.get("initContainers", ()), *spec["containers"])
        ):
            state = states.get(name, {})
            # A container that waits has no log of its own. After a crash, the previous run's log says why.
            wanted = {
                f"{name}.log": ("waiting" not in state.get("state", {}), "false"),
                f"{name}.previous.log": ("terminated" in state.get("lastState", {}), "true"),
            }
            for file, (exists, previous) in wanted.items():
                if exists:
                    path = f"{self._folder_of(pod)}/{file}"
                    await self._archive.collect(path, partial(self._log, path, pod, name, previous))

    async def _log(self, path: str, pod: Json, container: str, previous: str) -> str:
        lines = self._arguments.log_lines
        params = {"container": container, "previous": previous, "timestamps": "true", "tailLines": lines}
        try:
            async with asyncio.timeout(_LOG_TIMEOUT):
                data, whole = await self._api.tail(f"{pod_path(pod)}/log", params, _MOST_LOG_BYTES)
        except TimeoutError:
            raise UserError(f"the kubelet on {self._name} gives no log in {_LOG_TIMEOUT:.0f}s") from None
        if not whole:
            data = data.partition(b"\n")[2]
            self._archive.shortened[path] = f"only the last {_MOST_LOG_BYTES // 2**20} MiB"
        elif data.count(b"\n") >= lines:
            self._archive.shortened[path] = f"only the last {lines} lines"
        return scrub.log(data, pod)


def _mounts_cni_files(pod: Json) -> bool:
    return any(
        "cni" in (volume.get("hostPath") or {}).get("path", "") for volume in pod["spec"].get("volumes") or ()
    )
