"""How many nodes run the agent. The budget's share is taken of that."""

import math
import time
from collections.abc import Iterable

from netready import names
from netready.kube import shapes
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.paging import labelled
from netready.kube.peers import PeerSampler
from netready.model import Json

# In a large cluster thousands of nodes may be asking, and a few more or fewer change the share little.
_LARGE, _MAX_AGE, _MAX_AGE_IF_LARGE = 100, 60.0, 900.0


def desired_agents(daemon_sets: Iterable[Json]) -> int:
    return sum(one.get("status", {}).get("desiredNumberScheduled", 0) for one in daemon_sets)


class FleetSize:
    """Read only when a slot is wanted, so that a healthy node pays nothing for it."""

    def __init__(self, api: Api, sampler: PeerSampler) -> None:
        self._api = api
        self._sampler = sampler
        self._agents = 0
        self._read_at = -math.inf

    async def get(self) -> int:
        """From the agents' DaemonSet. Without one, or the right to list it, the count of all Nodes."""
        if self._sampler.node_count is None:
            await self._sampler.refresh()
        nodes = self._sampler.node_count or 0
        if time.monotonic() > self._read_at + (_MAX_AGE_IF_LARGE if nodes > _LARGE else _MAX_AGE):
            self._agents, self._read_at = await self._read(), time.monotonic()
        return self._agents or nodes

    async def _read(self) -> int:
        path = f"/apis/apps/v1/namespaces/{self._api.credentials.namespace}/daemonsets"
        try:
            return desired_agents(await labelled(self._api, path, names.AGENT_SELECTOR, shapes.DaemonSet, 8))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return 0
