"""The controller's watches, and the fields of each object that it keeps.

A change to a kept field starts a pass over the whole fleet. So no field is kept that changes while nothing
happens, such as a heartbeat's time.
"""

import sys
import time
from collections.abc import Callable, Hashable, Iterable, Mapping

from netready import names
from netready.controller import blame, peers, sandboxes
from netready.controller.cure_watches import UNSCHEDULED, CureDaemonSets, trim_waiting_cure
from netready.controller.fleet import Fleet
from netready.kube import api_servers, objects
from netready.kube.client import NODES, Api, Params
from netready.kube.leases import leases_path
from netready.kube.nodes import candidate_of
from netready.kube.watch import Mirror, TenantMirror
from netready.model import Json, condition_of
from netready.policy.budget import Readiness
from netready.policy.damping import Now
from netready.policy.node import decoded_annotation, ours_in
from netready.profiles.settings import Settings
from netready.proof.surveys import PathReport
from netready.report import scheduling

_ANNOTATIONS = (
    names.AGENT_ANNOTATION,
    names.BOOT_ID_ANNOTATION,
    names.OVERRIDE_ANNOTATION,
    names.RENAMED_ANNOTATION,
    names.WAS_READY_ANNOTATION,
    names.ROLL_CALL_ANNOTATION,
    *names.CONTROLLER_ANNOTATIONS,
)
_KUBERNETES_CONDITIONS = ("Ready", names.NETWORK_UNAVAILABLE)


class Watches:
    def __init__(self, api: Api, on_change: Callable[[], None]) -> None:
        self.all: list[Mirror] = []
        namespace = api.credentials.namespace

        def watch(
            path: str, selector: Params, trim: Callable[[Json], Json | None], kind: type[Mirror] = Mirror
        ) -> Mirror:
            self.all.append(kind(api, path, selector, trim, on_change))
            return self.all[-1]

        agents = {"labelSelector": names.AGENT_SELECTOR}
        # Each Node's newest heartbeat is kept with the time at which the controller first saw it.
        self._heartbeats: dict[str, tuple[str, float]] = {}
        self.nodes = watch(NODES, {}, self._note_heartbeat)
        self._agent_daemon_sets = watch(
            f"/apis/apps/v1/namespaces/{namespace}/daemonsets", agents, trim_daemon_set
        )
        self._agent_pods = watch(f"/api/v1/namespaces/{namespace}/pods", agents, trim_agent_pod)
        self._api_server_slices = watch(
            "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
            {"fieldSelector": "metadata.name=kubernetes"},
            lambda found: only(objects.checked(found, objects.EndpointSlice), ("ports", "endpoints")),
        )
        self._api_server_maps = watch(
            f"/api/v1/namespaces/{namespace}/configmaps",
            {"labelSelector": names.API_SERVERS_SELECTOR},
            trim_api_server_map,
        )
        self._slots = watch(leases_path(namespace), {"labelSelector": names.SLOT_HOLDER_LABEL}, trim_slot)
        self._waiting_cures = watch(
            "/api/v1/pods", {"fieldSelector": UNSCHEDULED}, trim_waiting_cure, TenantMirror
        )
        self._cure_daemon_sets = CureDaemonSets(api, on_change)
        self.all.append(self._cure_daemon_sets)
        self._sandbox_failures = sandboxes.SandboxFailures(namespace, api.server_time, on_change)
        watch(
            "/api/v1/events", {"fieldSelector": sandboxes.SELECTOR}, self._sandbox_failures.note, TenantMirror
        )

    @property
    def in_sync(self) -> bool:
        return all(mirror.in_sync for mirror in self.all)

    @property
    def essential(self) -> list[Mirror]:
        """No plan is made without the essential watches. Any other stops only the duty that reads it."""
        return [self.nodes, self._agent_daemon_sets, self._agent_pods, self._slots]

    def _note_heartbeat(self, node: Json) -> Json:
        """Returns the trimmed Node, and stores its heartbeat apart, where a change causes no replanning."""
        trimmed = trim_node(node)
        name = trimmed["metadata"]["name"]
        written = condition_of(node, names.POD_NETWORK_READY).get("lastHeartbeatTime", "")
        if name not in self._heartbeats or self._heartbeats[name][0] != written:
            self._heartbeats[name] = written, time.monotonic()
        return trimmed

    def fleet(self, now: Now, settings: Settings, waits: Mapping[Hashable, float]) -> Fleet:
        for name in self._heartbeats.keys() - self.nodes.objects.keys():
            del self._heartbeats[name]
        return Fleet(
            now,
            settings,
            nodes=dict(self.nodes.objects),
            agent_daemon_sets=list(self._agent_daemon_sets.objects.values()),
            agent_pods=list(self._agent_pods.objects.values()),
            heard_at={name: seen_at for name, (_, seen_at) in self._heartbeats.items()},
            slots=list(self._slots.objects.values()),
            waiting_cures=_if_in_sync(self._waiting_cures),
            cure_daemon_sets=self._cure_daemon_sets.with_their_nodes(),
            sandbox_failures=self._sandbox_failures.recent(),
            api_server_slices=_if_in_sync(self._api_server_slices),
            api_server_maps=_if_in_sync(self._api_server_maps),
            waits=waits,
        )


def _if_in_sync(mirror: Mirror) -> list[Json]:
    """Returns no objects while a watch is broken, which restarts the timers of the duty that reads it."""
    return list(mirror.objects.values()) if mirror.in_sync else []


def only(entries: Json | None, keys: Iterable[str]) -> Json:
    """Returns the entries that have one of these keys."""
    return {key: _shared(entries[key]) for key in keys if key in entries} if entries else {}


def _shared(value: object) -> object:
    """Interns a string. Most are the same on every Node, and one copy saves tens of MiB at 5,000 Nodes."""
    return sys.intern(value) if isinstance(value, str) else value


def trim_node(node: Json) -> Json:
    metadata, status = objects.checked(node, objects.NodeObject)["metadata"], node.get("status", {})
    labels = metadata.get("labels") or {}
    # The netready annotations that no duty reads keep only their keys, which is enough to remove them from a
    # Node whose agent has gone for good.
    annotations = dict.fromkeys(map(sys.intern, ours_in(node, "annotations")), "")
    annotations |= only(metadata.get("annotations"), _ANNOTATIONS)
    conditions = [
        only(condition, ("type", "status", "reason", "lastTransitionTime"))
        for condition in status.get("conditions") or ()
        if condition["type"] in _KUBERNETES_CONDITIONS or condition["type"].startswith(names.PREFIX)
    ]
    # Conditions' messages are dropped to save memory, except for the words that say that the budget holds a
    # taint back.
    if Readiness.of(node).held_back:
        overall = next(found for found in conditions if found["type"] == names.POD_NETWORK_READY)
        overall["message"] = Readiness("", held_back=True).encode()
    return {
        "metadata": only(metadata, ("name", "uid", "creationTimestamp", "deletionTimestamp"))
        | {"labels": only(labels, labels), "annotations": annotations},
        "spec": only(node["spec"], ("taints", "unschedulable")),
        "status": {"conditions": conditions},
        peers.CANDIDATE: candidate_of(node),
        blame.REPORT: decoded_annotation(node, names.CANARY_ANNOTATION, PathReport),
    }


def trim_daemon_set(daemon_set: Json) -> Json:
    return {
        "metadata": only(daemon_set["metadata"], ("name", "namespace", "uid", "labels", "deletionTimestamp")),
        "spec": only(daemon_set.get("spec"), ("template",)),
        "status": only(daemon_set.get("status"), ("desiredNumberScheduled",)),
    }


def trim_agent_pod(pod: Json) -> Json:
    status = pod.get("status", {})
    ready = [
        only(found, ("type", "status"))
        for found in status.get("conditions") or ()
        if found["type"] == "Ready"
    ]
    # Of the command line, only whether it asks for a dry run is kept.
    dry_run = {} if scheduling.agent_writes(pod) else {"containers": [{"args": ["--dry-run"]}]}
    runs = [only(found, ("restartCount", "started")) for found in status.get("containerStatuses") or ()]
    return {
        "metadata": only(pod["metadata"], ("name", "deletionTimestamp")),
        "spec": only(pod.get("spec"), ("nodeName",)) | dry_run,
        "status": only(status, ("phase",)) | {"conditions": ready, "containerStatuses": runs},
    }


def trim_api_server_map(config_map: Json) -> Json:
    return {
        "metadata": only(config_map["metadata"], ("name", "namespace", "resourceVersion")),
        "data": only(config_map.get("data"), (api_servers.ADDRESSES_KEY,)),
    }


def trim_slot(lease: Json) -> Json:
    metadata = objects.checked(lease, objects.LeaseObject)["metadata"]
    return {
        "metadata": only(metadata, ("name", "namespace", "uid", "resourceVersion", "labels")),
        "spec": only(lease.get("spec"), ("holderIdentity",)),
    }
