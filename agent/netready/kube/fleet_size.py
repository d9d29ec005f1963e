"""Knows how large the fleet is, which sizes the budget and the random waits before a request."""

import math
import time
from collections.abc import Iterable

from netready import names
from netready.kube import objects, pacing
from netready.kube.client import METADATA_LIST, NODES, Api
from netready.kube.errors import ApiError
from netready.kube.paging import labelled
from netready.model import Json, is_windows

# A cluster of up to this many nodes writes without any wait.
_FEW_NODES = 9


class FleetSize:
    def __init__(self, api: Api) -> None:
        # The count is 0 until the Nodes have been counted.
        self.nodes = 0
        # `fail_after` is the setting timing.failAfter. Each random wait is capped at a multiple of it.
        self.fail_after = 0.0
        self._api = api
        self._agents = 0
        self._agents_read_at = -math.inf

    def jitter(self) -> float:
        """Draws a wait before a write, so that a fault on all nodes does not flood the API server."""
        return pacing.WRITE_JITTER.draw(self.nodes - _FEW_NODES, self.fail_after)

    def soft_taint_jitter(self) -> float:
        return pacing.SOFT_TAINT_JITTER.draw(self.nodes, self.fail_after)

    def wide_jitter(self) -> float:
        return pacing.WIDE_JITTER.draw(self.nodes, self.fail_after)

    def trial_jitter(self) -> float:
        return pacing.TRIAL_JITTER.draw(self.nodes, self.fail_after)

    async def count_nodes(self) -> None:
        page = await self._api.get(NODES, {"limit": 1}, accept=METADATA_LIST)
        listed, metadata = len(objects.items(page, objects.Object)), page["metadata"]
        if metadata.get("continue") and "remainingItemCount" not in metadata:
            # The server may omit the count of remaining Nodes, which must not shrink the budget.
            self.nodes = max(self.nodes, listed + 1)
        else:
            self.nodes = listed + metadata.get("remainingItemCount", 0)

    async def agents(self) -> int:
        """Counts the nodes that should run an agent, or all Nodes if the agents' DaemonSets cannot be listed.

        The count sizes the taint budget. Only a node that is about to be tainted needs it, so a healthy node
        makes no request for it.
        """
        if time.monotonic() > self._agents_read_at + pacing.agent_count_max_age(self.nodes):
            self._agents = await self._desired_agents()
            if not self._agents:
                await self.count_nodes()
            self._agents_read_at = time.monotonic()
        return self._agents or self.nodes

    async def _desired_agents(self) -> int:
        path = f"/apis/apps/v1/namespaces/{self._api.credentials.namespace}/daemonsets"
        try:
            return desired_agents(await labelled(self._api, path, names.AGENT_SELECTOR, objects.DaemonSet, 8))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return 0


def desired_agents(daemon_sets: Iterable[Json]) -> int:
    """Sums the pods that the agents' Linux DaemonSets want, which is the base of a budget in percent.

    Windows nodes are left out. Taints are seldom enabled there, so counting them would only let more Linux
    nodes be tainted.
    """
    return sum(
        daemon_set.get("status", {}).get("desiredNumberScheduled", 0)
        for daemon_set in daemon_sets
        if not is_windows(daemon_set.get("metadata", {}).get("labels"))
    )
