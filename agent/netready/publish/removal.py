"""Takes what netready has written off a Node, for `netready cleanup` and for a return to a dry run."""

from collections.abc import Collection
from dataclasses import dataclass

from netready import names
from netready.kube.client import MERGE_PATCH, NODES, STRATEGIC_PATCH, Api
from netready.model import Json
from netready.policy import mirror, node_status
from netready.policy.node import our_conditions, our_taints, ours_in, taints_of
from netready.util.text import listed, plural


@dataclass(frozen=True)
class Leftovers:
    """The keys of what is to go from one Node."""

    taints: Collection[str] = ()
    conditions: Collection[str] = ()
    labels: Collection[str] = ()
    annotations: Collection[str] = ()

    def __bool__(self) -> bool:
        return bool(self.taints or self.conditions or self.labels or self.annotations)

    def __str__(self) -> str:
        found = {
            "taint": self.taints,
            "condition": self.conditions,
            "label": self.labels,
            "annotation": self.annotations,
        }
        return "; ".join(
            f"{plural(kind, len(keys))} {listed(keys, 3)}" for kind, keys in found.items() if keys
        )


def leftovers_on(node: Json, named_keys: Collection[str], spared: Collection[str] = ()) -> Leftovers:
    """`spared` names the annotations that are to stay."""
    return Leftovers(
        [taint["key"] for taint in our_taints(node, named_keys)],
        [*our_conditions(node), *([names.NETWORK_UNAVAILABLE] if mirror.is_ours(node) else [])],
        list(ours_in(node, "labels")),
        [key for key in ours_in(node, "annotations") if key not in spared],
    )


async def remove(api: Api, node: Json, leftovers: Leftovers) -> None:
    """Fails with a 409 if the Node has changed. A renamed taint goes in one patch with its record."""
    path = f"{NODES}/{node['metadata']['name']}"
    if leftovers.taints or leftovers.labels or leftovers.annotations:
        kept = [taint for taint in taints_of(node) if taint["key"] not in leftovers.taints]
        sections = {"labels": leftovers.labels, "annotations": leftovers.annotations}
        metadata: Json = {section: dict.fromkeys(keys) for section, keys in sections.items() if keys}
        metadata["resourceVersion"] = node["metadata"]["resourceVersion"]
        patch = {"metadata": metadata, "spec": {"taints": kept or None}}
        node = await api.send("PATCH", path, patch, MERGE_PATCH)
    # Another writer may have taken NetworkUnavailable over, so this goes by the newest copy.
    if types := [name for name in leftovers_on(node, ()).conditions if name in leftovers.conditions]:
        await api.send("PATCH", f"{path}/status", node_status.removal(node, types), STRATEGIC_PATCH)
