"""Keeps the newest known copy of the agent's own Node."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable

from netready.kube import shapes
from netready.kube.client import NODES, Api
from netready.kube.errors import ApiError, WatchSilent, backoff, retrying
from netready.model import Json
from netready.util.text import printable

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
        # The highest resourceVersion seen. It is kept after a deletion, so that a late copy is ignored.
        self._newest = 0

    async def run(self) -> None:
        short_lived = 0
        while True:
            version: str = await retrying(self._failed)(self._list)
            started = time.monotonic()
            try:
                await self._follow(version)
            except WatchSilent:
                continue
            except ApiError as error:
                # 410 says only that our place in the history is gone.
                if error.status != 410:
                    self._failed(error)
            short_lived = 0 if time.monotonic() - started > _STEADY_AFTER else short_lived + 1
            # An API server that dies drops all its watches at once, and its peers must take them in.
            await asyncio.sleep(backoff(max(3, short_lived + 1)))

    def offer(self, node: Json, deleted: bool = False) -> None:
        """Takes a copy from a write's answer or a watch event, unless a newer one is known."""
        version = _version(shapes.checked(node, shapes.Node))
        if version >= self._newest:
            self._set(None if deleted else node, version)

    async def reread(self) -> None:
        known = self._newest
        node = await self._api.find(f"{NODES}/{self.name}")
        self._take_read(None if node is None else shapes.checked(node, shapes.Node), known, known)

    async def _list(self) -> str:
        known = self._newest
        page = await self._api.get(NODES, self._selector)
        self._take_read(next(iter(shapes.items(page, shapes.Node)), None), _version(page), known)
        if self.error:
            log.info("the API server answers again")
            self._on_change()
        self.error, self.tried = "", True
        return str(page["metadata"]["resourceVersion"])

    def _take_read(self, node: Json | None, absent_at: int, known_before: int) -> None:
        version = _version(node) if node else absent_at
        # Trust a read even if its version is lower, as after a restore of etcd, unless a newer copy
        # arrived while it was under way.
        if self._newest == known_before or version > self._newest:
            self._set(node, version)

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
                    kind, found = shapes.checked(event, shapes.WatchEvent)["type"], event["object"]
                    if kind == "ERROR":
                        status = 410 if found.get("code") == 410 else 0
                        raise ApiError(
                            status, printable(f"the watch of the Node ended: {found.get('message')}")
                        )
                    version = shapes.checked(found, shapes.Bookmark)["metadata"]["resourceVersion"]
                    if kind != "BOOKMARK":
                        self.offer(found, deleted=kind == "DELETED")
            if time.monotonic() - started < _STEADY_AFTER:
                return

    def _set(self, node: Json | None, version: int) -> None:
        if node:
            node["metadata"].pop("managedFields", None)
            node.get("status", {}).pop("images", None)
        self._newest = version
        # Signal only a real change, as the signal cuts the publisher's back-off short.
        if node != self.node:
            self.node = node
            self._on_change()

    def _failed(self, error: ApiError) -> None:
        if not self.error:
            log.warning("%s; trying again", error)
        self.error, self.tried = str(error), True


def _version(found: Json) -> int:
    text = found["metadata"]["resourceVersion"]
    return int(text) if text.isdecimal() and len(text) < 30 else 0
