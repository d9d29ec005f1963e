"""Another writer of taints and conditions.

Each write also records, in an annotation, what it leaves behind. So any one version of a Node shows
whether something of the rival's has been lost or brought back.
"""

from lab.api import MERGE_PATCH, STRATEGIC_PATCH, ApiError
from lab.waiting import wait_for

PREFIX = "rival.example.com/"
NAMES = [f"{PREFIX}{letter}" for letter in "abc"]


def found(manifest):
    taints = [taint["key"] for taint in manifest["spec"].get("taints", [])]
    conditions = sorted(condition["type"] for condition in manifest["status"]["conditions"])
    return {
        "taints": [key for key in taints if key.startswith(PREFIX)],
        "conditions": [name for name in conditions if name.startswith(PREFIX)],
    }


def recorded(manifest):
    annotations = manifest["metadata"].get("annotations", {})
    return {kind: annotations.get(PREFIX + kind, "").split() for kind in ("taints", "conditions")}


def toggle(api, node, kind, name):
    """Add the taint or condition, or remove it if it is there."""

    def attempt():
        manifest = node.object.get()
        had = recorded(manifest)[kind]
        left = [one for one in had if one != name] if name in had else [*had, name]
        if kind == "taints":
            others = [taint for taint in manifest["spec"].get("taints", []) if taint["key"] != name]
            added = [] if name in had else [{"key": name, "effect": "NoSchedule"}]
            path, patch, patch_type = "", {"spec": {"taints": others + added}}, MERGE_PATCH
        else:
            entry = {"type": name} | ({"$patch": "delete"} if name in had else {"status": "True"})
            path, patch, patch_type = "/status", {"status": {"conditions": [entry]}}, STRATEGIC_PATCH
            left.sort()
        patch["metadata"] = {
            "resourceVersion": manifest["metadata"]["resourceVersion"],
            "annotations": {PREFIX + kind: " ".join(left)},
        }
        try:
            return api.patch(node.object.path + path, patch, patch_type)
        except ApiError as error:
            if error.status != 409:
                raise
            return None

    wait_for(attempt, "the rival to win its race")
