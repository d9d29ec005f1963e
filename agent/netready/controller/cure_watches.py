"""Watches the pods and DaemonSets that the network needs, and keeps nothing of any other workload."""

import asyncio
from collections.abc import Callable

from netready.kube.client import Api
from netready.kube.watch import Mirror
from netready.model import Json, condition_of
from netready.report import scheduling, workloads
from netready.util.pacing import Wakeup

UNSCHEDULED = "spec.nodeName=,status.phase=Pending"
_PLACEMENT = ("nodeSelector", "affinity", "tolerations", "hostNetwork")


def _may_be_kept_off(item: Json) -> bool:
    # Only a toleration with no key matches the empty key, and it covers all of our taints.
    tolerates_all = scheduling.tolerates_no_schedule(scheduling.pod_spec(item), "")
    return not (tolerates_all or item["metadata"].get("deletionTimestamp")) and workloads.is_cure(item)


def _placement(item: Json) -> Json:
    return {key: value for key, value in scheduling.pod_spec(item).items() if key in _PLACEMENT}


def trim_waiting_cure(pod: Json) -> Json | None:
    """Keeps a cure that the scheduler has refused. A DaemonSet's pods are judged through the DaemonSet."""
    owner, metadata = scheduling.controller_of(pod), pod["metadata"]
    is_refused = condition_of(pod, "PodScheduled").get("reason") == "Unschedulable"
    if not is_refused or owner.get("kind") == "DaemonSet" or not _may_be_kept_off(pod):
        return None
    return {
        "metadata": {key: metadata[key] for key in ("name", "namespace")} | {"ownerReferences": [owner]},
        "spec": _placement(pod),
        "status": {"nominatedNodeName": pod["status"].get("nominatedNodeName", "")},
    }


def _trim_daemon_set(daemon_set: Json) -> Json | None:
    if not _may_be_kept_off(daemon_set):
        return None
    return {
        "metadata": {key: daemon_set["metadata"][key] for key in ("name", "namespace")},
        "spec": {"selector": daemon_set["spec"]["selector"], "template": {"spec": _placement(daemon_set)}},
    }


def _trim_bound_pod(pod: Json) -> Json | None:
    node = pod["spec"].get("nodeName")
    return {"spec": {"nodeName": node}} if node else None


class CureDaemonSets(Mirror):
    """Keeps the DaemonSets that are cures and do not tolerate every taint, and follows where their pods are.

    A DaemonSet's status only counts its pods, so it cannot tell which gated node lacks one. Most network
    DaemonSets tolerate every taint, and their pods are not watched.
    """

    def __init__(self, api: Api, on_change: Callable[[], None]) -> None:
        self._changed, self._notify = Wakeup(), on_change
        # The key is the namespace and the label selector.
        self._pods: dict[tuple[str, str], tuple[Mirror, asyncio.Task[None]]] = {}
        super().__init__(api, "/apis/apps/v1/daemonsets", {}, _trim_daemon_set, self._notice)

    def with_their_nodes(self) -> list[tuple[Json, set[str]]]:
        """Returns each DaemonSet whose pods are known, and the nodes to which those are bound."""
        followed = ((found, self._pods.get(_pods_of(found))) for found in self.objects.values())
        return [
            (found, {pod["spec"]["nodeName"] for pod in pods[0].objects.values()})
            for found, pods in followed
            if pods and pods[0].in_sync
        ]

    def _notice(self) -> None:
        self._changed.set()
        self._notify()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(super().run())
            while True:
                wanted = set(map(_pods_of, self.objects.values()))
                for key in self._pods.keys() - wanted:
                    self._pods.pop(key)[1].cancel()
                for namespace, labels in wanted - self._pods.keys():
                    path = f"/api/v1/namespaces/{namespace}/pods"
                    pods = Mirror(self._api, path, {"labelSelector": labels}, _trim_bound_pod, self._notify)
                    self._pods[namespace, labels] = pods, group.create_task(pods.run())
                await self._changed.wait(None)


def _pods_of(daemon_set: Json) -> tuple[str, str]:
    return daemon_set["metadata"]["namespace"], scheduling.selector_text(daemon_set["spec"]["selector"])
