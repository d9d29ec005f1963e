"""Keeps the newest known copy of the agent's own Node."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from netready.kube import objects
from netready.kube.client import NODES, Api, Params
from netready.kube.errors import ApiError, WatchSilent, backoff, retrying
from netready.kube.objects import WatchedObject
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
        version = _version(objects.checked(node, objects.NodeObject))
        if version >= self._newest:
            self._set(None if deleted else node, version)

    async def reread(self) -> None:
        known = self._newest
        node = await self._api.find(f"{NODES}/{self.name}")
        self._take_read(None if node is None else objects.checked(node, objects.NodeObject), known, known)

    async def _list(self) -> str:
        known = self._newest
        page = await self._api.get(NODES, self._selector)
        self._take_read(next(iter(objects.items(page, objects.NodeObject)), None), _version(page), known)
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
                    kind, found = objects.checked(event, objects.WatchEvent)["type"], event["object"]
                    if kind == "ERROR":
                        status = 410 if found.get("code") == 410 else 0
                        raise ApiError(
                            status, printable(f"the watch of the Node ended: {found.get('message')}")
                        )
                    version = objects.checked(found, objects.Bookmark)["metadata"]["resourceVersion"]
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


# MERGED: Keeps a small set of objects, such as one node's pods, up to date by a list and a watch.


T = TypeVar("T", bound=WatchedObject)

# Without the right to watch, as under the manifests of release 0.1.0, it lists ever less often.
_LONGEST_POLL = 600.0
_USUALLY_AT_MOST = 12
# A kind that seldom changes gets no bookmarks. Then only the watch's end shows that the server is there.
_SHORTEST_WATCH, _LONGEST_WATCH = 600, 1200


class Follower(Generic[T]):
    def __init__(
        self,
        api: Api,
        path: str,
        selector: Params,
        shape: type[T],
        on_change: Callable[[], None],
        most: int | None = None,
        per_page: int = _USUALLY_AT_MOST,
    ) -> None:
        """With `most`, it reads and keeps only that many and one more: the first by name."""
        # Whether `objects` is what the API server has now.
        self.current = False
        # Why they could not be listed, and the same if it is because the API server has refused.
        self.failure = self.refusal = ""
        self._most = most
        self._per_page = per_page
        self._by_uid: dict[str, T] = {}
        self._api = api
        self._path = path
        self._selector = selector
        self._shape = shape
        self._on_change = on_change

    @property
    def objects(self) -> list[T]:
        return list(self._by_uid.values())

    @property
    def overflows(self) -> bool:
        return self._most is not None and len(self._by_uid) > self._most

    async def run(self) -> None:
        short_lived = 0
        while True:
            started, may_watch = time.monotonic(), True
            try:
                version = await self.read()
                while True:
                    version = await self._watch(version)
            except WatchSilent:
                continue
            except ApiError as error:
                log.debug("%s", error)
                may_watch = error.status != 403
                if error.status not in (403, 410) and self.current:
                    self.current = False
                    self._on_change()
            short_lived = 0 if time.monotonic() - started > _STEADY_AFTER else short_lived + 1
            polling = min(_LONGEST_POLL, 1.5 ** min(short_lived, 20)) * random.uniform(1, 1.2)
            await asyncio.sleep(backoff(max(3, short_lived)) if may_watch else polling)

    async def read(self) -> str:
        """Lists them, and returns the version to watch from."""
        try:
            found, version = await self._list()
        except ApiError as error:
            self.current, self.failure = False, str(error)
            self.refusal = self.failure if error.status == 403 else ""
            self._on_change()
            raise
        self._by_uid, self.current = {one.metadata.uid: one for one in found}, True
        self.failure = self.refusal = ""
        self._on_change()
        return version

    async def _list(self) -> tuple[list[T], str]:
        found: list[T] = []
        # From the API server's cache, which has an index by node. The watch makes up for any lag.
        # Such a list may ignore its limit, which then only says how many seats it needs.
        params: Params = {"resourceVersion": "0"} if self._most is None else {}
        while True:
            missing = self._per_page if self._most is None else self._most + 1 - len(found)
            params = {"limit": min(self._per_page, missing), **params}
            page = objects.checked(
                await self._api.get(self._path, {**self._selector, **params}), objects.Page
            )
            found += map(self._converted, page.get("items") or ())
            token = page["metadata"].get("continue")
            if not token or (self._most is not None and len(found) > self._most):
                return found, str(page["metadata"]["resourceVersion"])
            params = {"continue": str(token)}

    async def _watch(self, version: str) -> str:
        """Returns the version to go on from, once the server has ended it."""
        started = time.monotonic()
        params = {"resourceVersion": version, "allowWatchBookmarks": "true"}
        seconds = random.randint(_SHORTEST_WATCH, _LONGEST_WATCH)
        events = self._api.watch(self._path, {**self._selector, **params, "timeoutSeconds": seconds}, seconds)
        async with contextlib.aclosing(events):
            async for event in events:
                kind, found = objects.checked(event, objects.WatchEvent)["type"], event["object"]
                if kind == "ERROR":
                    raise ApiError(410 if found.get("code") == 410 else 0, f"the watch of {self._path} ended")
                version = objects.checked(found, objects.Bookmark)["metadata"]["resourceVersion"]
                if kind != "BOOKMARK":
                    self._take(self._converted(found), deleted=kind == "DELETED")
        if time.monotonic() < started + _STEADY_AFTER:
            raise ApiError(0, f"the watch of {self._path} ended at once")
        return version

    def _take(self, one: T, deleted: bool) -> None:
        if self.overflows and (deleted or one.metadata.uid not in self._by_uid):
            raise ApiError(410, "only a list can tell which come first now")
        before = self._by_uid.pop(one.metadata.uid, None)
        if not deleted:
            self._by_uid[one.metadata.uid] = one
        if deleted or one != before:
            self._on_change()

    def _converted(self, found: Json) -> T:
        try:
            return msgspec.convert(found, self._shape)
        except msgspec.ValidationError as error:
            raise ApiError(0, f"the API server's answer is no {self._shape.__name__}: {error}") from error
