"""Turns a Node object into what probes know of it."""

from netready import names
from netready.host.trial import NOBODY_REACHED, parse_proof
from netready.model import NEW_POD_CUT_OFF, Json, Node, condition_of, is_address

# Longer ones are manifests and inventories, which no probe reads.
_LONGEST_ANNOTATION = 4096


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
        trial_cut_off=bool(proof and proof.trial and proof.trial.reason in (NEW_POD_CUT_OFF, NOBODY_REACHED)),
    )


def _others(entries: dict[str, str] | None) -> dict[str, str]:
    """Without our own, so that publishing a verdict is no reason to probe again."""
    items = (entries or {}).items()
    return {k: v for k, v in items if not k.startswith(names.PREFIX) and len(v) <= _LONGEST_ANNOTATION}
