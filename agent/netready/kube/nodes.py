"""Turns a Node object into what probes know of it."""

import time

from netready import names
from netready.host.trial import Proof, parse_proof
from netready.model import Json, Node, condition_of, is_address
from netready.util.timetext import parse_timestamp

# Longer ones are manifests and inventories, which no probe reads.
_LONGEST_ANNOTATION = 4096
_TRIAL_COUNTS_FOR = 1800


def facts_of(node: Json) -> Node:
    metadata, spec, status = node["metadata"], node.get("spec", {}), node.get("status", {})
    internal = [
        one.get("address", "") for one in status.get("addresses") or () if one.get("type") == "InternalIP"
    ]
    proof = parse_proof((metadata.get("annotations") or {}).get(names.PROOF_ANNOTATION, ""))
    return Node(
        name=metadata["name"],
        uid=metadata["uid"],
        ready=condition_of(node, "Ready").get("status") == "True" and "deletionTimestamp" not in metadata,
        addresses=tuple(filter(is_address, internal)),
        pod_cidrs=tuple(spec.get("podCIDRs") or filter(None, [spec.get("podCIDR")])),
        labels=_others(metadata.get("labels")),
        annotations=_others(metadata.get("annotations")),
        runtime=status.get("nodeInfo", {}).get("containerRuntimeVersion", ""),
        resources=tuple(
            name for name, count in (status.get("allocatable") or {}).items() if "/" in name and count != "0"
        ),
        canary=(metadata.get("annotations") or {}).get(names.CANARY_ANNOTATION, "")[:_LONGEST_ANNOTATION],
        trial_left_the_node=_recent_trial(proof),
    )


def _recent_trial(proof: Proof | None) -> bool | None:
    if not (proof and proof.left_the_node):
        return None
    has_left, when = proof.left_the_node
    return has_left if time.time() < (parse_timestamp(when) or 0) + _TRIAL_COUNTS_FOR else None


def _others(entries: dict[str, str] | None) -> dict[str, str]:
    """Without our own, so that publishing a verdict is no reason to probe again."""
    items = (entries or {}).items()
    return {k: v for k, v in items if not k.startswith(names.PREFIX) and len(v) <= _LONGEST_ANNOTATION}
