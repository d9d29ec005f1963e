"""Turns a Node object into what probes know of it."""

from hashlib import blake2b
from ipaddress import ip_network

import msgspec

from netready import names
from netready.model import Json, Node, condition_of, family_of, is_address, is_windows
from netready.policy import mirror
from netready.policy.node import annotation_of, decoded_annotation, is_ready, keys_of, taints_of
from netready.policy.sampling import Candidate
from netready.proof.surveys import PathReport, TrialReport
from netready.util.timetext import parse_timestamp

# Annotations longer than this hold manifests or inventories, which no probe reads.
_LONGEST_ANNOTATION = 4096

# A Node is virtual if one of these labels has one of the listed values.
_VIRTUAL_LABELS = {
    "type": ("virtual-kubelet", "kwok"),
    "liqo.io/type": ("virtual-node",),
    "eks.amazonaws.com/compute-type": ("fargate",),
}
# A Node is also virtual if it has a taint or an annotation with one of these keys.
_VIRTUAL_KEYS = {"virtual-kubelet.io/provider", "virtual-node.liqo.io/not-allowed", "kwok.x-k8s.io/node"}
# These taints show that a node is down, leaving or not yet networked, even while it still says Ready.
_WITHDRAWN_TAINTS = {
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/shutdown",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "node.cilium.io/agent-not-ready",
}


def facts_of(node: Json) -> Node:
    metadata, spec, status = node["metadata"], node.get("spec", {}), node.get("status", {})
    internal = [
        entry.get("address", "")
        for entry in status.get("addresses") or ()
        if entry.get("type") == "InternalIP"
    ]
    report = decoded_annotation(node, names.CANARY_ANNOTATION, PathReport) or PathReport(2)
    return Node(
        name=metadata["name"],
        uid=metadata["uid"],
        ready=is_ready(node) and "deletionTimestamp" not in metadata,
        addresses=tuple(filter(is_address, internal)),
        pod_cidrs=tuple(spec.get("podCIDRs") or filter(None, [spec.get("podCIDR")])),
        labels=_others(metadata.get("labels")),
        annotations=_others(metadata.get("annotations")),
        runtime=status.get("nodeInfo", {}).get("containerRuntimeVersion", ""),
        resources=tuple(
            name for name, count in (status.get("allocatable") or {}).items() if "/" in name and count != "0"
        ),
        canary=msgspec.json.encode(report.for_peers()).decode() if report.canary.addresses else "",
        trial_left_the_node=_left_the_node(report.trial),
        virtual=_is_virtual(node),
        withdrawn=_is_withdrawn(node),
        ready_since=_ready_since(node),
    )


def candidate_of(node: Json) -> Candidate | None:
    """Returns the facts by which peers are chosen, or None for a virtual or Windows Node, which has none."""
    facts = facts_of(node)
    if facts.virtual or is_windows(facts.labels):
        return None
    # A Node does not give the length of its subnet, so the usual one is assumed.
    subnets = (ip_network((ip, 24 if family_of(ip) == 4 else 64), strict=False) for ip in facts.addresses)
    subnet, has_agent = str(next(subnets, "")), bool(annotation_of(node, names.AGENT_ANNOTATION))
    return Candidate(facts.name, facts.zone, subnet, facts.serves_pods, _stamp(facts), has_agent)


def _stamp(facts: Node) -> str:
    """Returns the node's stamp, which is a short hash of the facts that other agents need to reach this node.

    An agent reads a peer's Node again when this hash changes. Annotation values are left out, because some
    programs rewrite them all day. An agent with an outdated value fails to reach the peer, and then reads the
    Node anyway.
    """
    keys = sorted(facts.annotations)
    parts = facts.uid, facts.addresses, facts.pod_cidrs, facts.ready_since, keys, facts.canary
    return blake2b(ascii(parts).encode(), digest_size=4).hexdigest()


def _is_virtual(node: Json) -> bool:
    labels, annotations = (node["metadata"].get(part) or {} for part in ("labels", "annotations"))
    labelled = any(labels.get(key) in values for key, values in _VIRTUAL_LABELS.items())
    return labelled or not _VIRTUAL_KEYS.isdisjoint({*keys_of(taints_of(node)), *annotations})


def _network_condition(node: Json) -> Json:
    """Returns the condition NetworkUnavailable, unless netready wrote it and not the CNI or the cloud."""
    return {} if mirror.is_ours(node) else mirror.published(node)


def _is_withdrawn(node: Json) -> bool:
    """Whether the node is known to be out of service, so that failing to reach it proves nothing.

    netready's conditions about reaching other nodes are ignored here. Otherwise two broken nodes would each
    count the other as out of service, and neither would be found at fault.
    """
    return (
        _network_condition(node).get("status") == "True"
        or condition_of(node, names.Condition.CNI_PLUGIN).get("status") == "False"
        or not _WITHDRAWN_TAINTS.isdisjoint(keys_of(taints_of(node)))
    )


def _ready_since(node: Json) -> float:
    conditions = (condition_of(node, "Ready"), _network_condition(node))
    return max(parse_timestamp(condition.get("lastTransitionTime")) or 0.0 for condition in conditions)


def _left_the_node(trial: TrialReport | None) -> bool | None:
    return "out" in trial.works if trial and "out" in trial.works + trial.fails else None


def _others(entries: dict[str, str] | None) -> dict[str, str]:
    """Returns the labels or annotations, without very long values and without netready's own keys.

    If netready's keys were kept, each verdict written to the Node would make the probes run again.
    """
    items = (entries or {}).items()
    return {k: v for k, v in items if not k.startswith(names.PREFIX) and len(v) <= _LONGEST_ANNOTATION}
