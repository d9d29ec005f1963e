"""Collects a bundle's files, for the cluster and for each node.

Secrets are not among the kinds that it reads.
"""

import asyncio
import contextlib
from argparse import Namespace
from collections.abc import Callable, Collection
from functools import partial

from netready import names
from netready.commands.bundle import scrub
from netready.commands.bundle.archive import Archive
from netready.commands.shared import cluster, remote_agent
from netready.kube.client import Api, Params
from netready.kube.events import NODE_EVENTS
from netready.kube.leases import leases_path
from netready.kube.paging import live_pods_on
from netready.kube.portforward import pod_path
from netready.model import Json
from netready.report import scheduling, terminal
from netready.util.errors import UserError

_OUR_SELECTOR = {"labelSelector": scheduling.OUR_LABEL}
MOST_OBJECTS = 1000
_MOST_LOG_BYTES = 2 * 1024 * 1024
# Without a limit of ours, the API server would wait far longer for the log of a node that is down.
_LOG_TIMEOUT = 20.0

_ADMISSION, _RBAC = "admissionregistration.k8s.io", "rbac.authorization.k8s.io"
_NAMESPACED = {
    "/api/v1": ("configmaps", "pods", "resourcequotas"),
    "/apis/apps/v1": ("daemonsets", "deployments"),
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
    async with asyncio.TaskGroup() as tasks:

        def save(name: str, path: str, params: Params, keep: Callable[[Json], bool] = bool) -> None:
            tasks.create_task(archive.collect(name, partial(_listed, api, archive, name, path, params, keep)))

        for group, kinds in _CLUSTER_WIDE.items():
            for kind in kinds:
                save(f"netready/{kind}.json", f"{group}/{kind}", _OUR_SELECTOR)
        for namespace in namespaces:
            folder = f"netready/{namespace}"
            for group, kinds in _NAMESPACED.items():
                for kind in kinds:
                    save(f"{folder}/{kind}.json", f"{group}/namespaces/{namespace}/{kind}", _OUR_SELECTOR)
            # Events and Leases lack the chart's labels, and the namespace may be shared, so ours are picked
            # by name.
            save(f"{folder}/events.json", f"/api/v1/namespaces/{namespace}/events", {}, _is_ours)
            save(f"{folder}/leases.json", leases_path(namespace), {}, _is_ours)
        save(
            "cluster/sandbox-events.json",
            "/api/v1/events",
            {"fieldSelector": "reason=FailedCreatePodSandBox"},
        )
        save("cluster/node-events.json", NODE_EVENTS, {"fieldSelector": "involvedObject.kind=Node"})
        for kind in _MUTATING:
            name = f"netready/{kind}.json"
            tasks.create_task(archive.collect(name, partial(_mutating, api, archive, name, kind)))


def _is_ours(item: Json) -> bool:
    return "netready" in (item.get("involvedObject") or item["metadata"]).get("name", "")


async def _listed(
    api: Api, archive: Archive, name: str, path: str, params: Params, keep: Callable[[Json], bool] = bool
) -> list[Json]:
    found: list[Json] = []
    # A 404 only means that the cluster does not serve this kind of object.
    with cluster.ignoring(404):
        async with contextlib.aclosing(cluster.items(api, path, params)) as items:
            async for item in items:
                if len(found) == MOST_OBJECTS:
                    archive.shortened[name] = f"only the first {MOST_OBJECTS}"
                    break
                if keep(item):
                    found.append(scrub.kubernetes_object(item))
    return sorted(found, key=lambda item: item.get("lastTimestamp") or item.get("eventTime") or "")


async def _mutating(api: Api, archive: Archive, name: str, kind: str) -> list[Json]:
    for version in _MUTATING_VERSIONS:
        if found := await _listed(api, archive, name, f"/apis/{_ADMISSION}/{version}/{kind}", _OUR_SELECTOR):
            return found
    return []


async def controller_logs(
    api: Api, archive: Archive, namespace: str, chosen: Collection[str], arguments: Namespace
) -> None:
    """Collects the logs of the controller's pods on the nodes that are not in `chosen`.

    The logs of all netready pods on a chosen node are collected with that node's other files.
    """

    async def replicas() -> list[Json]:
        path, selector = f"/api/v1/namespaces/{namespace}/pods", {"labelSelector": names.CONTROLLER_SELECTOR}
        return [pod async for pod in cluster.items(api, path, selector)]

    for pod in await archive.attempt(f"the controller's pods in {namespace}", replicas) or ():
        if (node := pod["spec"].get("nodeName")) and node not in chosen:
            await NodeCollector(api, archive, node, arguments).logs(pod)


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
        path = f"{self._folder}/events.json"
        events = partial(_listed, self._api, self._archive, path, NODE_EVENTS, about_it)
        await asyncio.gather(
            self._archive.collect(f"{self._folder}/node.json", self._node),
            self._archive.collect(path, events),
            self._ask_the_agent(),
            self._host_pods(),
            *map(self._our_pods, namespaces),
        )

    async def _node(self) -> Json:
        return scrub.kubernetes_object(await cluster.node_named(self._api, self._name))

    async def _ask_the_agent(self) -> None:
        archive, folder = self._archive, self._folder

        async def status() -> Json:
            return scrub.status(await agent.status())

        async def snapshot() -> str:
            return scrub.snapshot(await agent.snapshot())

        async with contextlib.aclosing(remote_agent.AgentConnection(self._api, self._name)) as agent:
            if report := await archive.attempt(f"{folder}/status.json", status):
                archive.add(f"{folder}/status.json", report)
                archive.add(f"{folder}/status.txt", terminal.plain(terminal.lines(report, verbose=True)))
                await archive.collect(f"{folder}/snapshot.json", snapshot)
            else:
                archive.miss(f"{folder}/snapshot.json", archive.missing[f"{folder}/status.json"])

    async def _pods(self, path: str, selector: dict[str, str]) -> list[Json]:
        return [pod async for pod in cluster.items(self._api, path, self._here | selector)]

    async def _our_pods(self, namespace: str) -> None:
        read = partial(self._pods, f"/api/v1/namespaces/{namespace}/pods", _OUR_SELECTOR)
        pods = await self._archive.attempt(f"{self._folder}/{namespace}/", read) or []
        for pod in pods:
            self._archive.add(f"{self._folder_of(pod)}/pod.json", scrub.kubernetes_object(pod))
        await asyncio.gather(*map(self.logs, pods))

    async def _host_pods(self) -> None:
        """Lists the pods on the host's network, which include the CNI and kube-proxy under whatever names."""
        path = f"{self._folder}/host-network-pods.json"
        read = partial(self._pods, cluster.PODS, live_pods_on(self._name))
        pods = [
            pod
            for pod in await self._archive.attempt(path, read) or ()
            if pod["spec"].get("hostNetwork") and not scheduling.is_selected(pod, scheduling.OUR_LABEL)
        ]
        if pods:
            self._archive.add(path, [scrub.foreign_pod(pod) for pod in pods])
        if self._arguments.cni_logs:
            await asyncio.gather(*map(self.logs, filter(_mounts_cni_files, pods)))

    def _folder_of(self, pod: Json) -> str:
        return f"{self._folder}/{scheduling.full_name(pod)}"

    async def logs(self, pod: Json) -> None:
        states = {container["name"]: container for container in scheduling.container_statuses(pod)}
        for name in (container["name"] for container in scheduling.all_containers(pod["spec"])):
            state = states.get(name, {})
            # A container that waits has no log of its own. After a crash, the previous run's log says why.
            if "waiting" not in state.get("state", {}):
                path = f"{self._folder_of(pod)}/{name}.log"
                await self._archive.collect(path, partial(self._log, path, pod, name, previous="false"))
            if "terminated" in state.get("lastState", {}):
                path = f"{self._folder_of(pod)}/{name}.previous.log"
                await self._archive.collect(path, partial(self._log, path, pod, name, previous="true"))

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
