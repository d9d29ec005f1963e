"""Keeps a small set of objects, such as one node's pods, up to date by a list and a watch."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from netready.kube import shapes
from netready.kube.client import Api, Params
from netready.kube.errors import ApiError, WatchSilent, backoff
from netready.model import Json
from netready.policy.trials.objects import Object

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)

_STEADY_AFTER = 10.0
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
            page = shapes.checked(await self._api.get(self._path, {**self._selector, **params}), shapes.Page)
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
                kind, found = shapes.checked(event, shapes.WatchEvent)["type"], event["object"]
                if kind == "ERROR":
                    raise ApiError(410 if found.get("code") == 410 else 0, f"the watch of {self._path} ended")
                version = shapes.checked(found, shapes.Bookmark)["metadata"]["resourceVersion"]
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
