"""Keeps the newest known copy of the agent's own Node."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable

from netready.kube.client import NODES, Api
from netready.kube.errors import ApiError, backoff, retrying
from netready.model import Json

log = logging.getLogger(__name__)

_STEADY_AFTER = 10.0


class NodeWatch:
    def __init__(self, api: Api, name: str, on_change: Callable[[], None]) -> None:
        self.name = name
        self.node: Json | None = None
        self.error = ""
        self.tried = False
        self._api = api
        self._on_change = on_change
        self._selector = {"fieldSelector": f"metadata.name={name}"}

    async def run(self) -> None:
        short_lived = 0
        while True:
            version: str = await retrying(self._failed)(self._list)
            started = time.monotonic()
            try:
                await self._follow(version)
            except ApiError as error:
                # 410 says only that our place in the history is gone.
                if error.status != 410:
                    self._failed(error)
            short_lived = 0 if time.monotonic() - started > _STEADY_AFTER else short_lived + 1
            await asyncio.sleep(backoff(short_lived + 1))

    def offer(self, node: Json) -> None:
        """Takes a copy from a write's answer or a watch event, unless a newer one is known."""
        if self.node is None or _version(node) >= _version(self.node):
            self._set(node)

    async def reread(self) -> None:
        self._set(await self._api.find(f"{NODES}/{self.name}"))

    async def _list(self) -> str:
        page = await self._api.get(NODES, self._selector)
        if "resourceVersion" not in page.get("metadata", {}):
            raise ApiError(0, "the API server's answer is not a list of Nodes")
        if self.error:
            log.info("the API server answers again")
        self.error, self.tried = "", True
        # Taken whatever its version: after a restore of etcd, versions start lower.
        self._set(next(iter(page.get("items") or ()), None))
        return str(page["metadata"]["resourceVersion"])

    async def _follow(self, version: str) -> None:
        """Resumes after each clean end. Returns if the server keeps ending the watch at once."""
        while True:
            started = time.monotonic()
            params = {"resourceVersion": version, "allowWatchBookmarks": "true"}
            events = self._api.watch(
                NODES, {**self._selector, **params, "timeoutSeconds": random.randint(1800, 3600)}
            )
            async with contextlib.aclosing(events):
                async for event in events:
                    kind, found = event.get("type"), event.get("object") or {}
                    if kind == "ERROR" or "metadata" not in found:
                        raise ApiError(
                            found.get("code", 0), f"the watch of the Node ended: {found.get('message')}"
                        )
                    version = found["metadata"].get("resourceVersion", version)
                    if kind == "DELETED":
                        self._set(None)
                    elif kind != "BOOKMARK":
                        self.offer(found)
            if time.monotonic() - started < _STEADY_AFTER:
                return

    def _set(self, node: Json | None) -> None:
        if node:
            node["metadata"].pop("managedFields", None)
            node.get("status", {}).pop("images", None)
        self.node = node
        self._on_change()

    def _failed(self, error: ApiError) -> None:
        if not self.error:
            log.warning("%s; trying again", error)
        self.error, self.tried = str(error), True
        self._on_change()


def _version(node: Json) -> int:
    text = node["metadata"].get("resourceVersion", "")
    return int(text) if text.isdecimal() else 0
