"""Collects what is about one node."""

import asyncio
from argparse import Namespace
from collections.abc import Collection
from functools import partial

from netready.commands.shared import cluster, remote_agent
from netready.commands.support import objects, scrub
from netready.commands.support.archive import Archive
from netready.kube.client import Api
from netready.kube.portforward import pod_path
from netready.model import Json
from netready.report import terminal
from netready.report.fleet import scheduling
from netready.util.errors import UserError

_MOST_LOG_BYTES = 2 * 1024 * 1024
# The API server waits far longer for a kubelet that is gone.
_LOG_TIMEOUT = 20.0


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
            objects.save_list(self._api, self._archive, f"{self._folder}/events.json", events, about_it),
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
        read = partial(self._pods, f"/api/v1/namespaces/{namespace}/pods", {"labelSelector": objects.OURS})
        pods = await self._archive.attempt(f"{self._folder}/{namespace}/", read) or []
        for pod in pods:
            self._archive.add(f"{self._folder_of(pod)}/pod.json", scrub.kubernetes_object(pod))
        await asyncio.gather(*map(self._logs, pods))

    async def _host_pods(self) -> None:
        """Among them are the CNI's and kube-proxy, whatever they are called."""
        path = f"{self._folder}/host-network-pods.json"
        pods = [
            pod
            for pod in await self._archive.attempt(path, partial(self._pods, "/api/v1/pods", {})) or ()
            if pod["spec"].get("hostNetwork") and not scheduling.is_selected(pod, objects.OURS)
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
            one["name"]: one
            for one in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
        }
        for name in (one["name"] for one in (*spec.get("initContainers", ()), *spec["containers"])):
            state = states.get(name, {})
            # A container that waits has no log of its own. After a crash, the previous one says why.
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
        "cni" in (one.get("hostPath") or {}).get("path", "") for one in pod["spec"].get("volumes") or ()
    )
