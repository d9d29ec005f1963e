"""A Node as the API server holds it, and the edits that other writers make to one."""

import uuid
from datetime import UTC, datetime, timedelta

from lab.api import STRATEGIC_PATCH, ApiError
from lab.waiting import DEADLINE, wait_for

NODES = "/api/v1/nodes"


def taint_keys(manifest):
    return {taint["key"] for taint in manifest["spec"].get("taints", [])}


def conditions_by_type(holder):
    """Index the conditions of a Node's status, or of an agent's report."""
    return {condition["type"]: condition for condition in holder.get("conditions", [])}


def explains(found, reason, saying):
    """Whether a condition or a probe's result has this reason, if one is given, and these words.

    Wait for the words too, never assert them after the wait. The agent may look halfway through a change,
    and first give the same reason in other words.
    """
    return reason in (None, found.get("reason")) and saying in found.get("message", "")


def ago(seconds):
    return (datetime.now(UTC) - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def kubelet_manifest(name, addresses, pod_cidrs, annotations, taints):
    """The Node of a healthy kubelet, which has been Ready long enough for its peers to have routed it."""
    resources = {"cpu": "4", "memory": "8Gi", "pods": "110"}
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    return {
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/os": "linux", "kubernetes.io/hostname": name},
            "annotations": annotations,
        },
        "spec": {
            "podCIDR": str(pod_cidrs[0]),
            "podCIDRs": [str(cidr) for cidr in pod_cidrs],
            "taints": [{"key": key, "effect": "NoSchedule"} for key in taints],
        },
        "status": {
            "conditions": [{**ready, "lastHeartbeatTime": ago(0), "lastTransitionTime": ago(3600)}],
            "addresses": [
                *({"type": "InternalIP", "address": str(address)} for address in addresses),
                {"type": "Hostname", "address": name},
            ],
            "capacity": resources,
            "allocatable": resources,
            "nodeInfo": {
                "containerRuntimeVersion": "containerd://1.7.27",
                "kubeletVersion": "v1.34.3",
                "operatingSystem": "linux",
            },
        },
    }


class NodeObject:
    def __init__(self, api, name):
        self._api = api
        self.name = name
        self.path = f"{NODES}/{name}"
        self.patience = DEADLINE

    def get(self):
        return self._api.get(self.path)

    def taints(self):
        return taint_keys(self.get())

    def labels(self):
        return self.get()["metadata"].get("labels", {})

    def conditions(self):
        return conditions_by_type(self.get()["status"])

    def events(self):
        return self._api.items(
            f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={self.name}"
        )

    def watch(self):
        return self._api.watch(f"{NODES}?fieldSelector=metadata.name={self.name}")

    def wait_for_taints(self, *keys):
        """Wait until the Node has these taints and no others."""
        self._wait_for(lambda: self.taints() == set(keys), f"taints {keys}")

    def wait_for_condition(self, name, status, reason=None, saying=""):
        """Wait for `netready/NAME`, and return it."""

        def matching():
            found = self.conditions().get(f"netready/{name}", {})
            return found.get("status") == status and explains(found, reason, saying) and found

        return self._wait_for(matching, f"{name}={status} {reason or ''} {saying}")

    def patch(self, body):
        return self._api.patch(self.path, body)

    def selector_from_now_on(self):
        """A nodeSelector that a scheduler can match only once it has seen every earlier write to a Node."""
        selector = {f"example.com/{uuid.uuid4()}": "marked"}
        self.patch({"metadata": {"labels": selector}})
        return selector

    def patch_conditions(self, *conditions):
        return self._api.patch(f"{self.path}/status", {"status": {"conditions": conditions}}, STRATEGIC_PATCH)

    def add_taint(self, key, effect="NoSchedule"):
        self._edit_taints(lambda taints: [*taints, {"key": key, "effect": effect}])

    def remove_taint(self, key):
        self._edit_taints(lambda taints: [taint for taint in taints if taint["key"] != key])

    def delete(self):
        self._api.delete(self.path)

    def _edit_taints(self, edit):
        def attempt():
            current = self.get()
            guard = {"resourceVersion": current["metadata"]["resourceVersion"]}
            try:
                return self.patch(
                    {"metadata": guard, "spec": {"taints": edit(current["spec"].get("taints", []))}}
                )
            except ApiError as error:
                if error.status != 409:
                    raise
                return None

        wait_for(attempt, "a taint edit to win its race")

    def _wait_for(self, condition, what):
        return wait_for(condition, f"{self.name} to have {what}", self.patience, self._describe)

    def _describe(self):
        lines = [
            f"{name}={found['status']} {found.get('reason')}: {found.get('message')}"
            for name, found in self.conditions().items()
        ]
        return "\n".join([f"taints: {sorted(self.taints())}", *lines])
