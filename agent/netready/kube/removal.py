"""Takes what netready has written off a Node, for `netready cleanup` and for a return to a dry run."""

import asyncio
import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass

from netready import names
from netready.kube import pacing
from netready.kube.client import MERGE_PATCH, NODES, STRATEGIC_PATCH, Api
from netready.kube.errors import ApiError
from netready.kube.leases import LeasePool, delete_lease, name_of
from netready.kube.watch import NodeWatch
from netready.model import Json
from netready.policy import mirror, node_status
from netready.policy.node import our_conditions, our_taints, ours_in, taints_of
from netready.policy.taints import startup_keys_on
from netready.profiles.settings import Settings
from netready.util.pacing import Wakeup
from netready.util.text import listed, plural, printable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Leftovers:
    """The keys of the taints, conditions, labels and annotations to remove from one Node."""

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
    """Returns all that netready has written on the Node, except for the annotations named in `spared`."""
    return Leftovers(
        [taint["key"] for taint in our_taints(node, named_keys)],
        [*our_conditions(node), *([names.NETWORK_UNAVAILABLE] if mirror.is_ours(node) else [])],
        list(ours_in(node, "labels")),
        [key for key in ours_in(node, "annotations") if key not in spared],
    )


async def remove(api: Api, node: Json, leftovers: Leftovers) -> None:
    """Removes the leftovers from the Node. Fails with a 409 if the Node has changed since it was read.

    Taints and annotations go in one patch, because only an annotation shows that a renamed taint is ours.
    """
    path = f"{NODES}/{node['metadata']['name']}"
    if leftovers.taints or leftovers.labels or leftovers.annotations:
        kept = [taint for taint in taints_of(node) if taint["key"] not in leftovers.taints]
        sections = {"labels": leftovers.labels, "annotations": leftovers.annotations}
        metadata: Json = {section: dict.fromkeys(keys) for section, keys in sections.items() if keys}
        metadata["resourceVersion"] = node["metadata"]["resourceVersion"]
        patch = {"metadata": metadata, "spec": {"taints": kept or None}}
        node = await api.send("PATCH", path, patch, MERGE_PATCH)
    # Another writer may have taken NetworkUnavailable over, so the newest copy of the Node decides.
    if types := [name for name in leftovers_on(node, ()).conditions if name in leftovers.conditions]:
        await api.send("PATCH", f"{path}/status", node_status.removal(node, types), STRATEGIC_PATCH)


# A dry run keeps these annotations, as the operator set them and they apply again when the dry run ends.
_OVERRIDE = (names.OVERRIDE_ANNOTATION, names.OVERRIDE_REASON_ANNOTATION)


class Withdrawal:
    """Makes the only writes of a dry run: it removes what an earlier agent left on the Node.

    The removal happens only once. If taints or conditions come back, another agent is writing them, and the
    two agents must not fight.
    """

    def __init__(
        self, api: Api, watch: NodeWatch, settings: Callable[[], Settings], lifts_startup: bool
    ) -> None:
        """With `lifts_startup`, start-up taints are also lifted from a Node that no agent has written to."""
        self.error = ""
        self._api = api
        self._watch = watch
        self._settings = settings
        self._lifts_startup = lifts_startup
        self._is_node_clean = self._are_leases_gone = False
        self._wakeup = Wakeup()
        # Some platforms keep putting a start-up taint back, so the lifts are rate-limited.
        self._lifts = pacing.REPEATED_WRITES.bucket()

    def wake(self) -> None:
        self._wakeup.set()

    async def run(self) -> None:
        while True:
            await pacing.retrying(pacing.RETRY, self._failed)(self._withdraw)
            self.error = ""
            await self._wakeup.wait(None)

    async def _withdraw(self) -> None:
        if self.error:
            await self._watch.reread()
        if not (node := self._watch.node):
            return
        if leftovers := self._leftovers(node):
            await remove(self._api, node, leftovers)
            log.info("dry run: removed %s", printable(str(leftovers)))
            await asyncio.sleep(self._lifts.spend())
        self._is_node_clean = True
        # The budget's Lease is deleted after the taints, so that no more nodes are ever tainted than the
        # budget allows.
        if not self._are_leases_gone:
            await self._release(node["metadata"]["uid"])
            self._are_leases_gone = True

    def _leftovers(self, node: Json) -> Leftovers:
        settings = self._settings()
        found = leftovers_on(node, settings.taints.named_keys, _OVERRIDE)
        # Only conditions and annotations show that an agent has written to the Node. Labels, start-up taints
        # and the annotation that requests a trial can come from a node pool or a user.
        was_written = found.conditions or set(found.annotations) - {names.TRIAL_REQUEST_ANNOTATION}
        if was_written and not self._is_node_clean:
            return found
        return Leftovers(startup_keys_on(node, settings) if self._lifts_startup else ())

    async def _release(self, uid: str) -> None:
        for label in (names.SLOT_HOLDER_LABEL, names.TURN_HOLDER_LABEL):
            for lease in await LeasePool(self._api, label, self._watch.name, uid).held():
                if not await delete_lease(self._api, lease):
                    raise ApiError(409, f"the Lease {name_of(lease)} has changed")
                log.info("dry run: removed the Lease %s", name_of(lease))

    def _failed(self, error: ApiError) -> None:
        if str(error) != self.error and error.status != 409:
            log.warning("cannot remove what the last agent left: %s; trying again", error)
        self.error = str(error)
