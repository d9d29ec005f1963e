"""Keeps a small sample of the other Nodes, at a cost that does not grow with the cluster."""

import asyncio
import base64
import json
import logging
import random
import time
from collections.abc import Callable

from netready.kube import shapes
from netready.kube.client import METADATA_LIST, NODES, Api
from netready.kube.errors import ApiError, retrying
from netready.kube.nodes import facts_of
from netready.model import Json, Node
from netready.util.pacing import Alarm

log = logging.getLogger(__name__)

SAMPLE_SIZE = 8
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 300.0
_HURRY_AT_MOST_EVERY = 30.0
_NODES_A_SECOND = 25
_NOT_WINDOWS = {"labelSelector": "kubernetes.io/os!=windows"}


class PeerSampler:
    def __init__(self, api: Api, own_name: str, on_sample: Callable[[tuple[Node, ...]], None]) -> None:
        self.peers: tuple[Node, ...] | None = None
        self.node_count: int | None = None
        self.longest_stagger = 0.0
        self._api = api
        self._own_name = own_name
        self._on_sample = on_sample
        self._lock = asyncio.Lock()
        self._began_at = self._hurried_at = float("-inf")
        self._pause = _FIRST_PAUSE
        self._alarm = Alarm()

    @property
    def sees_everyone(self) -> bool:
        return self.node_count is None or self.node_count <= SAMPLE_SIZE + 1

    def stagger(self) -> float:
        """A random wait before a request, so that a fault on all nodes does not flood the API server."""
        beyond_a_few = max(0, (self.node_count or 0) - SAMPLE_SIZE - 1)
        return random.uniform(0, min(self.longest_stagger, beyond_a_few / _NODES_A_SECOND))

    async def run(self) -> None:
        while True:
            await self._alarm.wait(self._pause * random.uniform(1, 1.2))
            self._pause = min(self._pause * 2, _LONGEST_PAUSE) if self.sees_everyone else _LONGEST_PAUSE
            await retrying(lambda error: log.debug("%s", error))(self.refresh)

    def hurry(self, soon: bool = False) -> None:
        """Reads the peers again in a second, as after a route event, which may mean that a node has joined.

        That is only for a cluster too small to fill the sample, unless `soon` is set.
        """
        if soon or (self.sees_everyone and time.monotonic() - self._hurried_at > _HURRY_AT_MOST_EVERY):
            self._hurried_at, self._pause = time.monotonic(), _FIRST_PAUSE
            asyncio.get_running_loop().call_later(1, self._alarm.ring)

    async def refresh(self) -> None:
        """When it returns, the sample was read after it was called."""
        asked_at = time.monotonic()
        async with self._lock:
            if self._began_at >= asked_at:
                return
            began_at = time.monotonic()
            nodes = [facts_of(node) for node in await self._read()]
            others = {
                n.name: n
                for n in nodes
                if n.name != self._own_name and n.labels.get("kubernetes.io/os") != "windows"
            }
            peers, self._began_at = tuple(others.values())[:SAMPLE_SIZE], began_at
            if peers != self.peers:
                self.peers, self._pause = peers, _FIRST_PAUSE
                self._on_sample(peers)

    async def recount(self) -> None:
        if not self.sees_everyone:
            self._count(await self._api.get(NODES, {"limit": 1}, accept=METADATA_LIST))

    def _count(self, page: Json) -> None:
        listed, metadata = len(shapes.items(page, shapes.Object)), page["metadata"]
        self.node_count, known = listed + metadata.get("remainingItemCount", 0), self.node_count or 0
        if metadata.get("continue") and "remainingItemCount" not in metadata:
            # The server need not say how many are left, and that must not shrink the budget.
            self.node_count = max(known, listed + 1)

    async def _read(self) -> list[Json]:
        if self.sees_everyone:
            page = await self._api.get(NODES, {"limit": SAMPLE_SIZE + 1})
            self._count(page)
            if not page.get("metadata", {}).get("continue"):
                return shapes.items(page, shapes.Node)
        nodes = await self._following()
        if len(nodes) < SAMPLE_SIZE:
            page = await self._api.get(NODES, {"limit": SAMPLE_SIZE - len(nodes), **_NOT_WINDOWS})
            nodes += shapes.items(page, shapes.Node)
        return nodes

    async def _following(self) -> list[Json]:
        """The Nodes next in name order, so that each Node is in equally many samples.

        The API has no "start after" but its continue token, so this makes one, of the form that the
        server hands out when a listing has expired. A server that refuses it gives its first page.
        """
        token = json.dumps({"v": "meta.k8s.io/v1", "rv": -1, "start": self._own_name + "\0"})
        params = {"continue": base64.urlsafe_b64encode(token.encode()).rstrip(b"=").decode(), **_NOT_WINDOWS}
        try:
            return shapes.items(await self._api.get(NODES, {"limit": SAMPLE_SIZE, **params}), shapes.Node)
        except ApiError as error:
            if error.status not in (400, 410, 422):
                raise
            return []
