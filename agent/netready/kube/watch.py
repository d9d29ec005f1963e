"""Keeps copies of API objects up to date, by a list and then a watch.

The names are those of client-go. A Reflector runs the list and the watch, and an Informer is a Reflector
that keeps a few objects. Mirror keeps the whole cluster's for the controller, and NodeWatch keeps the agent's
own Node.
"""

import asyncio
import contextlib
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

from netready.kube import objects, pacing
from netready.kube.client import LARGEST_OBJECT, NODES, Api, Params
from netready.kube.errors import ApiError, WatchSilent
from netready.kube.objects import WatchedObject
from netready.kube.paging import pages, small_pages
from netready.model import Json
from netready.util.text import printable

log = logging.getLogger(__name__)

T = TypeVar("T", bound=WatchedObject)

# A watch that lasts this many seconds has worked, so the pauses after its end start from the shortest again.
_STEADY_AFTER = 10.0
# A page is decoded whole, so this many Nodes of 15 kB take about 10 MiB for a moment.
_MIRROR_PAGE = 100


class _ListAgain(ApiError):
    """The watch cannot resume from its resourceVersion and needs a new list, though the API server works."""

    def __init__(self, why: str) -> None:
        super().__init__(410, why)


class Reflector(ABC):
    # If `_largest` is set, an object of more bytes is treated as deleted, instead of failing the watch.
    _largest: int | None = None

    def __init__(self, api: Api, path: str, selector: Params, paced_by: pacing.WatchPacing) -> None:
        # `in_sync` is True from a successful list until a list or a watch fails.
        self.in_sync = False
        # `tried` says whether the first list has ended, in success or failure.
        self.tried = False
        self._failure: ApiError | None = None
        # The last watch's 403 is kept here until a watch has worked.
        self._watch_refusal: ApiError | None = None
        self._api = api
        self._path = path
        self._selector = selector
        self._pacing = paced_by

    @property
    def error(self) -> str:
        """Says why the last list or watch failed. It is empty once the failure is over."""
        return str(self._failure or "")

    @property
    def refusal(self) -> str:
        """Returns the last error if a missing permission caused it, and otherwise an empty string."""
        return self.error if self._failure and self._failure.status == 403 else ""

    @abstractmethod
    async def _list(self) -> str:
        """Lists and stores the objects, and returns the list's resourceVersion."""

    @abstractmethod
    def _store(self, changed: Json, deleted: bool) -> None:
        """Stores the object of one watch event."""

    @abstractmethod
    def _report(self, error_before: str) -> None:
        """Tells the owner that a list has ended, or that `in_sync` or `error` has changed."""

    async def run(self) -> None:
        paced = self._pacing
        while True:
            retry = pacing.retrying(paced.after_broken_watch, after_forbidden=paced.after_forbidden)
            await retry(self._list_and_watch)

    async def read(self) -> str:
        """Lists the objects once, and returns the resourceVersion from which to watch."""
        try:
            version = await self._list()
        except ApiError as error:
            self._set_state(in_sync=False, failure=error)
            raise
        # A list that works does not show that a missing permission to watch has been granted.
        self._set_state(in_sync=True, failure=self._watch_refusal)
        return version

    async def _list_and_watch(self) -> None:
        """Lists the objects and then watches them.

        Raises if the watch breaks soon after the list, so that the caller pauses for longer before the next
        list.
        """
        paced = self._pacing
        retry = pacing.retrying(paced.after_failed_list, after_forbidden=paced.after_forbidden)
        version: str = await retry(self.read)
        started = time.monotonic()
        steady = asyncio.get_running_loop().call_later(_STEADY_AFTER, self._forget_forbidden_watch)
        try:
            while True:
                version = await self._watch(version)
        except WatchSilent:
            return
        except ApiError as error:
            steady.cancel()
            self._watch_refusal = error if error.status == 403 else None
            # The status 410 says only that the server no longer has the history from our version on.
            if error.status != 410:
                self._set_state(in_sync=False, failure=error)
            if time.monotonic() < started + _STEADY_AFTER:
                raise
            await asyncio.sleep(paced.after_broken_watch.pause(1))
        finally:
            steady.cancel()

    async def _watch(self, version: str) -> str:
        """Runs one watch until the server ends it, and returns the resourceVersion from which to go on."""
        started, seconds = time.monotonic(), round(self._pacing.duration.draw())
        params: Params = {
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        quiet_for = 0 if self._pacing.expects_bookmarks else seconds
        events = self._api.watch(self._path, {**self._selector, **params}, quiet_for, self._largest)
        async with contextlib.aclosing(events):
            async for event in events:
                kind, changed = objects.checked(event, objects.WatchEvent)["type"], event["object"]
                if kind == "ERROR":
                    message = printable(f"the watch of {self._path} ended: {changed.get('message')}")
                    raise ApiError(410 if changed.get("code") == 410 else 0, message)
                version = objects.checked(changed, objects.Bookmark)["metadata"]["resourceVersion"]
                if kind != "BOOKMARK":
                    self._store(changed, deleted=kind == "DELETED")
                # Each idle watch would otherwise hold its last object, which may be large.
                del event, changed
        if time.monotonic() < started + _STEADY_AFTER:
            # A server may end a watch at any time, so no error is recorded. The copies count as out of sync,
            # because changes go unseen during the pause before the next list.
            self._set_state(in_sync=False, failure=self._failure)
            raise _ListAgain(f"the watch of {self._path} ended at once")
        return version

    def _forget_forbidden_watch(self) -> None:
        if self._watch_refusal:
            self._watch_refusal = None
            self._set_state(in_sync=True, failure=None)

    def _set_state(self, in_sync: bool, failure: ApiError | None) -> None:
        error_before = self.error
        self.in_sync, self._failure, self.tried = in_sync, failure, True
        self._report(error_before)


class Informer(Reflector, Generic[T]):
    """Keeps the objects that match a selector, each decoded to `shape`. Other fields take no memory."""

    def __init__(
        self,
        api: Api,
        path: str,
        selector: Params,
        shape: type[T],
        on_change: Callable[[], None],
        *,
        per_page: int | None = None,
        most: int | None = None,
        paced_by: pacing.WatchPacing = pacing.INFORMER_WATCH,
    ) -> None:
        """`on_change` is called after any change to `objects`, `in_sync` or `error`.

        Give `per_page` if the objects may be many or large. Without it they come in one answer from the API
        server's cache, which can select by node. With `most`, only the first `most` + 1 by name are kept.
        """
        super().__init__(api, path, selector, paced_by)
        self._shape = shape
        self._on_change = on_change
        self._most = most
        # The API server's cache may ignore the limit. The limit then only lowers the cost that API Priority
        # and Fairness charges for the list.
        self._paging: Params = {"limit": per_page} if per_page else {"limit": 12, "resourceVersion": "0"}
        self._by_uid: dict[str, T] = {}

    @property
    def objects(self) -> list[T]:
        return list(self._by_uid.values())

    @property
    def overflows(self) -> bool:
        return self._most is not None and len(self._by_uid) > self._most

    async def _list(self) -> str:
        listed: dict[str, T] = {}
        most = None if self._most is None else self._most + 1
        async for page in pages(self._api, self._path, {**self._selector, **self._paging}, most=most):
            decoded = (objects.decoded(item, self._shape) for item in page.get("items") or ())
            listed |= {item.metadata.uid: item for item in decoded}
        self._by_uid = listed
        return str(page["metadata"]["resourceVersion"])

    def _store(self, changed: Json, deleted: bool) -> None:
        item = objects.decoded(changed, self._shape)
        if self.overflows and (deleted or item.metadata.uid not in self._by_uid):
            raise _ListAgain("only a list can tell which objects come first now")
        before, after = self._by_uid.pop(item.metadata.uid, None), None if deleted else item
        if after:
            self._by_uid[item.metadata.uid] = after
        if before != after:
            self._on_change()

    def _report(self, error_before: str) -> None:
        if self.error and self.error != error_before:
            log.debug("%s", self.error)
        self._on_change()


class Mirror(Reflector):
    """Keeps every object of a large collection, each cut down by `trim` to the fields that are used.

    The copies keep the API's own shape, so the functions that read a whole object can read them too.
    """

    _largest: int = LARGEST_OBJECT

    def __init__(
        self,
        api: Api,
        path: str,
        selector: Params,
        trim: Callable[[Json], Json | None],
        on_change: Callable[[], None],
    ) -> None:
        """`trim` returns None for an object that is of no interest. `on_change` is called when a trimmed
        copy, `in_sync` or `error` has changed.
        """
        super().__init__(api, path, selector, pacing.CONTROLLER_WATCH)
        # The keys of `objects` and `versions` are NAMESPACE/NAME, or NAME for a cluster-scoped object.
        self.objects: dict[str, Json] = {}
        self.versions: dict[str, str] = {}
        self._trim = trim
        self._on_change = on_change

    async def _list(self) -> str:
        # The mirror is out of sync during a list, because it holds a mix of old and new copies until the last
        # page has arrived.
        self._set_state(in_sync=False, failure=self._failure)
        listed: set[str] = set()
        params = {**self._selector, "limit": _MIRROR_PAGE}
        async for page in small_pages(self._api, self._path, params, self._largest):
            # The items are taken out of the page, so that they are freed before the next one is awaited.
            keys = [self._keep(item, deleted=False) for item in page.pop("items", None) or ()]
            listed.update(key for key in keys if key in self.objects)
        for key in self.objects.keys() - listed:
            del self.objects[key], self.versions[key]
        return str(page["metadata"]["resourceVersion"])

    def _store(self, changed: Json, deleted: bool) -> None:
        before = self.objects.get(_key(objects.checked(changed, objects.Object)))
        if self.objects.get(self._keep(changed, deleted)) is not before:
            self._on_change()

    def _keep(self, item: Json, deleted: bool) -> str:
        key = _key(objects.checked(item, objects.Object))
        try:
            trimmed = None if deleted else self._trim(item)
        except (ApiError, AttributeError, LookupError, TypeError, ValueError) as error:
            # Tenants write some of these objects, and one that cannot be read must not stop the watch.
            log.warning("ignoring a change to %s", printable(f"{key} in {self._path}: {error!r}"))
            return key
        if trimmed is None:
            self.objects.pop(key, None)
            self.versions.pop(key, None)
            return key
        self.versions[key] = item["metadata"]["resourceVersion"]
        # An equal copy is not stored, so that callers can tell by identity that nothing has changed.
        if trimmed != self.objects.get(key):
            self.objects[key] = trimmed
        return key

    def _report(self, error_before: str) -> None:
        if self.error and self.error != error_before:
            log.warning("%s; trying again", self.error)
        self._on_change()


class TenantMirror(Mirror):
    """Mirrors a kind of object that tenants can write, with a lower limit on an object's size.

    Dozens of these mirrors may read at once, and decoded JSON can take ten times the memory of its text.
    """

    _largest = 512 * 1024


def _key(item: Json) -> str:
    metadata = item["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if "namespace" in metadata else str(metadata["name"])


class NodeWatch(Reflector):
    """Keeps the newest copy of one Node. Copies also come in answer to reads and writes, in any order."""

    def __init__(self, api: Api, name: str, on_change: Callable[[], None]) -> None:
        super().__init__(api, NODES, {"fieldSelector": f"metadata.name={name}"}, pacing.OWN_NODE_WATCH)
        self.name = name
        self.node: Json | None = None
        self._on_change = on_change
        # The highest resourceVersion seen. It is kept after a deletion, so that a late copy is ignored.
        self._newest = 0

    def offer(self, node: Json, deleted: bool = False) -> None:
        """Takes a copy from a write's answer or a watch event, unless a newer copy is known."""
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
        return str(page["metadata"]["resourceVersion"])

    def _store(self, changed: Json, deleted: bool) -> None:
        self.offer(changed, deleted)

    def _report(self, error_before: str) -> None:
        if self.error and not error_before:
            log.warning("%s; trying again", self.error)
        elif error_before and not self.error:
            log.info("the API server answers again")
            self._on_change()

    def _take_read(self, node: Json | None, absent_at: int, known_before: int) -> None:
        version = _version(node) if node else absent_at
        # A read is trusted even if its version is lower, as after a restore of etcd, unless a newer copy
        # arrived while the read was under way.
        if self._newest == known_before or version > self._newest:
            self._set(node, version)

    def _set(self, node: Json | None, version: int) -> None:
        if node:
            node["metadata"].pop("managedFields", None)
            node.get("status", {}).pop("images", None)
        self._newest = version
        # Only a real change is signalled, because the signal cuts the publisher's back-off short.
        if node != self.node:
            self.node = node
            self._on_change()


def _version(versioned: Json) -> int:
    text = versioned["metadata"]["resourceVersion"]
    return int(text) if text.isdecimal() and len(text) < 30 else 0
