"""Watches the pods and DaemonSets that the network needs, and keeps nothing of any other workload."""

import asyncio
import json
from collections.abc import Callable

from netready.kube.client import Api
from netready.kube.watch import Mirror, TenantMirror
from netready.model import Json, condition_of
from netready.report import scheduling, workloads
from netready.util.pacing import Wakeup

UNSCHEDULED = "spec.nodeName=,status.phase=Pending"
# The controller watches the pods of at most this many of the network's DaemonSets. Each watch holds one of
# the client's 100 connections, and the leader's Lease and the writes need connections too.
MOST_POD_WATCHES = 32
# Any tenant can write a DaemonSet that looks like part of the network. One from an untrusted namespace is
# ignored above this many bytes, so that it cannot fill the controller's memory.
_LARGEST_UNTRUSTED = 8 * 1024
_IDENTITY = ("name", "namespace", "uid", "creationTimestamp")
_PLACEMENT = ("nodeSelector", "affinity", "tolerations", "hostNetwork")


def _may_be_kept_off(item: Json) -> bool:
    # Only a toleration with no key matches the empty key, and it covers all of our taints.
    tolerates_all = scheduling.tolerates_no_schedule(scheduling.pod_spec(item), "")
    return not (tolerates_all or item["metadata"].get("deletionTimestamp")) and workloads.is_cure(item)


def _placement(item: Json) -> Json:
    return {key: value for key, value in scheduling.pod_spec(item).items() if key in _PLACEMENT}


def trim_waiting_cure(pod: Json) -> Json | None:
    """Keeps a pod that the network needs and that is unschedulable, unless a DaemonSet owns it."""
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
    kept = {
        "metadata": {key: daemon_set["metadata"][key] for key in _IDENTITY},
        "spec": {"selector": daemon_set["spec"]["selector"], "template": {"spec": _placement(daemon_set)}},
    }
    is_small = len(json.dumps(kept)) <= _LARGEST_UNTRUSTED
    return kept if is_small or workloads.is_in_trusted_namespace(kept) else None


def _trim_daemon_pod(pod: Json) -> Json:
    """Keeps the pod's node and, if the network needs the pod, its owner's uid."""
    owner = scheduling.controller_of(pod).get("uid") if workloads.is_cure(pod) else None
    return {"node": pod["spec"].get("nodeName", ""), "vouches_for": owner}


class CureDaemonSets(TenantMirror):
    """Keeps the DaemonSets that are cures and do not tolerate every taint, and follows where their pods are.

    A DaemonSet's status only counts its pods, so it cannot tell which gated node lacks one. Most network
    DaemonSets tolerate every taint, and their pods are not watched.

    A tenant can write any template, even one for which no pod would be admitted. So outside the trusted
    namespaces a DaemonSet counts only once one of its pods has been seen to be a cure.
    """

    def __init__(self, api: Api, on_change: Callable[[], None]) -> None:
        self._changed, self._notify = Wakeup(), on_change
        # The watches of pods are keyed by the DaemonSet's namespace and label selector.
        self._pods: dict[tuple[str, str], tuple[Mirror, asyncio.Task[None]]] = {}
        # A DaemonSet whose pod was once seen to be needed by the network stays trusted, as a rollout may
        # delete its last pod.
        self._proven: set[str] = set()
        super().__init__(api, "/apis/apps/v1/daemonsets", {}, _trim_daemon_set, self._notice)

    def with_their_nodes(self) -> list[tuple[Json, set[str]]]:
        """Returns each trusted DaemonSet whose pods are known, with the names of the nodes that have one."""
        self._proven &= {found["metadata"]["uid"] for found in self.objects.values()}
        counted = []
        for found in self.objects.values():
            uid, followed = found["metadata"]["uid"], self._pods.get(_pods_of(found))
            if not (self.in_sync and followed and followed[0].in_sync):
                continue
            pods = followed[0].objects.values()
            if workloads.is_in_trusted_namespace(found) or any(pod["vouches_for"] == uid for pod in pods):
                self._proven.add(uid)
            if uid in self._proven:
                counted.append((found, {pod["node"] for pod in pods if pod["node"]}))
        return counted

    def _notice(self) -> None:
        self._changed.set()
        self._notify()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(super().run())
            while True:
                ranked = dict.fromkeys(map(_pods_of, sorted(self.objects.values(), key=_rank)))
                wanted = set(list(ranked)[:MOST_POD_WATCHES])
                for key in self._pods.keys() - wanted:
                    self._pods.pop(key)[1].cancel()
                for namespace, labels in wanted - self._pods.keys():
                    path = f"/api/v1/namespaces/{namespace}/pods"
                    pods = TenantMirror(
                        self._api, path, {"labelSelector": labels}, _trim_daemon_pod, self._notify
                    )
                    self._pods[namespace, labels] = pods, group.create_task(pods.run())
                await self._changed.wait(None)


def _rank(daemon_set: Json) -> tuple[bool, str]:
    """Orders DaemonSets for the limited watches by trusted namespace and age, which no tenant can forge."""
    return not workloads.is_in_trusted_namespace(daemon_set), daemon_set["metadata"]["creationTimestamp"]


def _pods_of(daemon_set: Json) -> tuple[str, str]:
    return daemon_set["metadata"]["namespace"], scheduling.selector_text(daemon_set["spec"]["selector"])
