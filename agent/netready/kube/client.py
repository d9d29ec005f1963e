"""The HTTP client for the API server. Every failure becomes an ApiError that says what to fix.

A request is sent again only after its credentials were refused. All other retries are left to the caller,
which knows whether the request is still wanted.
"""

import asyncio
import contextlib
import json
import logging
import re
import socket
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import aiohttp
import msgspec

from netready.kube import api_servers, pacing
from netready.kube.credentials import Credentials, InCluster, impersonating
from netready.kube.errors import ApiError, WatchSilent
from netready.model import Json
from netready.util.errors import UserError, cause_of
from netready.util.server_clock import ServerClock
from netready.util.text import printable, shortened
from netready.version import __version__

log = logging.getLogger(__name__)

NODES = "/api/v1/nodes"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

_REQUEST = aiohttp.ClientTimeout(total=10, sock_connect=3)
_WATCH = aiohttp.ClientTimeout(sock_connect=3, connect=10)
# A watch that is silent for this many seconds is given up. Most API servers send a bookmark each minute once
# any object of the watched kind has changed, but the API does not promise bookmarks.
_LONGEST_SILENCE = 90.0
# This limits the bytes of one object in a watch or a list. etcd stores at most 1.5 MiB for an object, so only
# an unusual object is larger than this as JSON.
LARGEST_OBJECT = 4 * 1024 * 1024
# The API server's JSON has an object's name, namespace and uid before its resourceVersion, and every large
# field after it. An oversized object can therefore be cut off at this match and still be identified.
_VERSION = re.compile(rb'"resourceVersion": ?"\d+"')
_SERVICE_NAME = "kubernetes.default.svc"
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}

Params = Mapping[str, str | int]
T = TypeVar("T")


class _RbacAction(NamedTuple):
    """The verb and the resource that an RBAC rule must grant for a request, such as "patch nodes/status"."""

    verb: str
    resource: str

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"

    @property
    def creates_event(self) -> bool:
        return self == ("create", "events")


def _socket(address_info: Any) -> socket.socket:
    """Makes a socket whose TCP keep-alive detects a dead connection in about 11 seconds."""
    connection = socket.socket(*address_info[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("KEEPIDLE", 5), ("KEEPINTVL", 2), ("KEEPCNT", 3), ("USER_TIMEOUT", 11_000)):
        # macOS and Windows lack some of these socket options, or name them and then refuse them.
        if option := getattr(socket, f"TCP_{name}", None):
            with contextlib.suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, option, value)
    return connection


class Api:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        # The user may configure an address for the API server, which is then tried first.
        self.configured: str | None = None
        # `learned` has the URLs of the individual API servers behind the `kubernetes` Service.
        self.learned: Sequence[str] = ()
        self.read_mounted_addresses()
        # Failures are counted by HTTP status. Status 0 stands for a request that got no answer.
        self.errors: Counter[int] = Counter()
        self.clock = ServerClock()
        self.limits = _REQUEST
        self._current: str | None = None
        # A Retry-After for creating an Event (key True) is kept apart from any other (key False),
        # because a rate limit on Events must not delay a taint.
        self._not_before = {False: 0.0, True: 0.0}
        # A SOCKS proxy needs a connector of its own, so sessions are keyed by that proxy's URL, or by None.
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}
        self._renewing = asyncio.Lock()
        self._renewed_at = 0.0
        self._renewal_failure = ""

    async def __aenter__(self) -> "Api":
        return self

    async def __aexit__(self, *_: object) -> None:
        for session in self._sessions.values():
            await session.close()

    def read_mounted_addresses(self) -> None:
        if isinstance(self.credentials, InCluster):
            self.learned = api_servers.mounted_urls() or self.learned

    @property
    def servers(self) -> list[str]:
        """Lists the API server's URLs in the order to try them.

        There are several, because the Service IP can stop working when the node's network breaks.
        """
        return list(dict.fromkeys(filter(None, (self.configured, self.credentials.server, *self.learned))))

    @property
    def server(self) -> str:
        return self._current if self._current in self.servers and self._current else self.servers[0]

    @property
    def throttled_until(self) -> float:
        """Returns the monotonic time until which a Retry-After delays writes to the Node."""
        return self._not_before[False]

    @property
    def is_renewing(self) -> bool:
        """Whether the credentials are being renewed. An exec plugin may be prompting the user meanwhile."""
        return self._renewing.locked()

    def server_time(self) -> float:
        """Returns the Unix time on the API server's clock, or the local time before the first answer."""
        return self.clock.now()

    async def throttling(self, events: bool = False) -> None:
        """Waits until every Retry-After has passed, including any that arrives during the wait."""
        while (pause := max(self._not_before[False], self._not_before[events]) - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(pause)

    async def get(self, path: str, params: Params | None = None, accept: str = "application/json") -> Json:
        return await self.send("GET", path, params=params, accept=accept)

    async def find(self, path: str) -> Json | None:
        try:
            return await self.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def send(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        content_type: str = "application/json",
        params: Params | None = None,
        accept: str = "application/json",
        as_user: str | None = None,
    ) -> Json:
        data = None if body is None else json.dumps(body).encode()
        headers = {
            "Accept": accept,
            "Content-Type": content_type,
            **dict(impersonating({"as_user": as_user})),
        }
        async with self._response(method, path, params or {}, headers, data, self.limits) as response:
            return _object(await response.read())

    async def page(self, path: str, params: Params, largest: int) -> Json | None:
        """Returns a page of a list, or None if it has over `largest` bytes and a lower `limit` can help.

        A single object of that size is left out of its page.
        """
        data = bytearray()
        # One compressed chunk could swell to many times the limit before it is counted.
        headers = {"Accept": "application/json", "Accept-Encoding": "identity"}
        async with self._response("GET", path, params, headers, None, self.limits) as response:
            while len(data) <= largest and (chunk := await response.content.readany()):
                data += chunk
        if len(data) <= largest:
            return _object(bytes(data))
        if params["limit"] != 1:
            return None
        log.warning("ignoring an object of over %d KiB in %s", largest // 1024, path)
        # The list's own metadata, with the token for the next page, comes before its items.
        return _object(bytes(data.partition(b'"items":')[0]) + b'"items":[]}')

    async def watch(
        self, path: str, params: Params, quiet_for: float = 0, largest: int | None = None
    ) -> AsyncGenerator[Json]:
        """Yields events, or raises WatchSilent after a long silence.

        Silence in the first `quiet_for` seconds does not count, unless the server has sent a bookmark.
        With `largest`, an object of more bytes than that is reported as deleted, so that no old copy stays.
        """
        async with contextlib.AsyncExitStack() as stack:
            opening = self._response("GET", path, {"watch": "true", **params}, {}, None, _WATCH)
            response = await _unless_silent(stack.enter_async_context(opening))
            unfinished, quiet_until = b"", time.monotonic() + quiet_for
            while chunk := await _unless_silent(response.content.readany(), quiet_until - time.monotonic()):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                if largest:
                    # An oversized event is cut to one byte over the limit. That bounds the memory, and the
                    # event is still recognised as oversized when its end arrives.
                    unfinished = unfinished[: largest + 1]
                elif len(unfinished) > LARGEST_OBJECT:
                    raise ApiError(0, "the API server sent an event with no end")
                for line in filter(None, lines):
                    event = _as_deletion(path, line) if largest and len(line) > largest else _object(line)
                    if event.get("type") == "BOOKMARK":
                        quiet_until = 0
                    yield event
                    # Each idle watch would otherwise hold its last object, which may be large.
                    del event

    async def tail(self, path: str, params: Params, most: int) -> tuple[bytes, bool]:
        """Returns the last `most` bytes of a plain answer, such as a log, and whether nothing was cut."""
        kept, size = bytearray(), 0
        async with self._response("GET", path, params, {}, None, self.limits) as response:
            async for chunk in response.content.iter_any():
                kept += chunk
                size += len(chunk)
                del kept[:-most]
        return bytes(kept), size <= most

    @contextlib.asynccontextmanager
    async def websocket(
        self, path: str, params: Params, protocol: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        # A WebSocket opens with a GET, but newer API servers also require the verb "create" for it.
        permission = _permission("GET", path, params)._replace(verb="get and create")

        async def checked(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            """Checks the answer before ws_connect can follow a redirect or discard a refusal's message."""
            response = await send(request)
            await self._check(permission, response)
            return response

        async def connect(server: str) -> aiohttp.ClientWebSocketResponse:
            # ws_connect takes a timeout and middlewares only from its session, so each call makes a session.
            async with aiohttp.ClientSession(
                connector=self._session_for(server).connector,
                connector_owner=False,
                timeout=self.limits,
                middlewares=[checked],
            ) as session:
                options = self._options(server, {})
                return await session.ws_connect(server + path, params=params, protocols=[protocol], **options)

        async with self._connected(connect) as websocket, websocket:
            yield websocket

    @contextlib.asynccontextmanager
    async def _response(
        self,
        method: str,
        path: str,
        params: Params,
        headers: Json,
        data: bytes | None,
        limits: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        permission = _permission(method, path, params)
        await self.throttling(permission.creates_event)

        async def request(server: str) -> aiohttp.ClientResponse:
            sent_at = time.monotonic()
            response = await self._session_for(server).request(
                method,
                server + path,
                params=params,
                data=data,
                timeout=limits,
                allow_redirects=False,
                raise_for_status=partial(self._check, permission),
                **self._options(server, headers),
            )
            # Only successful answers set the clock, because a refusal may carry a proxy's own time.
            if date := _date(response.headers.get("Date")):
                self.clock.observe(date, time.monotonic() - sent_at)
            return response

        async with self._connected(request) as response, response:
            yield response

    @contextlib.asynccontextmanager
    async def _connected(self, attempt: Callable[[str], Awaitable[T]]) -> AsyncIterator[T]:
        """Yields what `attempt` opens. After a 401, the credentials are renewed for a second attempt.

        A network error becomes an ApiError, even while the caller is reading. If the server's address cannot
        be reached, later requests go to the next address.
        """
        server, started = self.server, time.monotonic()
        try:
            if self.credentials.expired() and (failure := await self._renew(started)):
                raise ApiError(401, failure)
            try:
                opened = await attempt(server)
            except ApiError as refusal:
                if refusal.status != 401:
                    raise
                if failure := await self._renew(started, refused=True):
                    raise ApiError(401, f"{refusal}; {failure}") from refusal
                opened = await attempt(server)
            yield opened
        except ApiError as error:
            if error.status == 401:
                self.errors[401] += 1
            raise
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # aiohttp raises ValueError for a host name or a header value that cannot be sent.
            self.errors[0] += 1
            if isinstance(error, aiohttp.ClientSSLError):
                await self._renew(started)
            unusable = isinstance(error, aiohttp.ClientConnectorError | aiohttp.InvalidURL | TimeoutError)
            if unusable and server == self.server:
                self.read_mounted_addresses()
                after = self.servers.index(server) + 1 if server in self.servers else 0
                self._current = self.servers[after % len(self.servers)]
            proxy = self.credentials.proxy_for(server)
            way = (
                f"{server} through the proxy {urlsplit(proxy).netloc.rpartition('@')[2]}" if proxy else server
            )
            raise ApiError(0, printable(f"cannot reach the API server at {way}: {_cause(error)}")) from error

    def _session_for(self, server: str) -> aiohttp.ClientSession:
        proxy = self.credentials.proxy_for(server)
        socks = proxy if _is_socks(proxy) else None
        if socks not in self._sessions:
            if socks:
                from netready.kube.kubeconfig.proxies import SocksConnector

                connector: aiohttp.TCPConnector = SocksConnector(socks)
            else:
                connector = aiohttp.TCPConnector(socket_factory=_socket, keepalive_timeout=600)
            self._sessions[socks] = aiohttp.ClientSession(
                connector=connector, cookie_jar=aiohttp.DummyCookieJar()
            )
        return self._sessions[socks]

    def _options(self, server: str, headers: Json) -> Json:
        credentials = self.credentials
        lines = [*headers.items(), ("User-Agent", f"netready/{__version__}"), *credentials.headers]
        if authorization := credentials.authorization():
            lines.append(("Authorization", authorization))
        # An endpoint's address need not be in the certificate, but the Service's name always is.
        is_endpoint = server not in (credentials.server, self.configured)
        proxy = credentials.proxy_for(server)
        return {
            "headers": lines,
            "ssl": credentials.tls,
            "server_hostname": _SERVICE_NAME if is_endpoint else credentials.server_name,
            "proxy": None if _is_socks(proxy) else proxy,
        }

    async def _renew(self, stale_at: float, refused: bool = False) -> str:
        """Reloads the credentials unless that was done after `stale_at`. Returns why reloading failed, or "".

        Reloading can fail while the files are being rotated. The old credentials then stay in use.
        """
        # Requests that fail together share one renewal, which may ask a person for a password.
        async with self._renewing:
            if self._renewed_at < stale_at:
                try:
                    await self.credentials.load(refused)
                    self._renewal_failure = ""
                except UserError as error:
                    self._renewal_failure = str(error)
                self._renewed_at = time.monotonic()
            return self._renewal_failure

    async def _check(self, permission: _RbacAction, response: aiohttp.ClientResponse) -> None:
        """Raises an ApiError unless the answer is a success."""
        if (status := response.status) < 300:
            return
        async with response:
            body = await response.read()
        # A 404 or a 409 is routine, so the error metric leaves it out. A 401 is counted by _connected(), and
        # only if new credentials do not help.
        if status not in (401, 404, 409):
            self.errors[status] += 1
        # An eviction that a PodDisruptionBudget refuses can carry a Retry-After. That concerns one pod, and
        # must not delay other requests.
        is_for_one_pod = permission.resource == "pods/eviction"
        if (asked := _retry_after(response.headers, self.server_time())) > 0 and not is_for_one_pod:
            delay = min(asked, pacing.LONGEST_RETRY_AFTER) * pacing.RETRY_AFTER_JITTER.draw()
            events, until = permission.creates_event, time.monotonic() + delay
            self._not_before[events] = max(self._not_before[events], until)
        try:
            message = str(_object(body).get("message", ""))
        except ApiError:
            message = shortened(body.decode(errors="replace").strip(), 200)
        # RBAC and admission both refuse with a 403, and only the server's wording tells them apart.
        if status == 403 and " cannot " in message:
            raise ApiError(
                status, printable(f"missing permission to {permission} (403): {message}"), is_rbac_denial=True
            )
        raise ApiError(status, printable(f"cannot {permission} ({status}): {message or response.reason}"))


async def _unless_silent(waiting: Awaitable[T], extra: float = 0) -> T:
    try:
        async with asyncio.timeout(_LONGEST_SILENCE + max(0, extra)) as silence:
            return await waiting
    except TimeoutError:
        if silence.expired():
            raise WatchSilent from None
        raise


def _is_socks(proxy: str | None) -> bool:
    return proxy is not None and proxy.startswith("socks5")


def _object(data: bytes) -> Json:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ApiError(0, "the API server's answer is not a JSON object") from error


def _as_deletion(path: str, line: bytes) -> Json:
    """Turns the watch event of an oversized object into a DELETED event, without decoding all of it."""
    log.warning("ignoring an object that is too large in %s", path)
    version = _VERSION.search(line)
    return _object(line[: version.end() if version else 0] + b"}}}") | {"type": "DELETED"}


def _permission(method: str, path: str, params: Params) -> _RbacAction:
    parts = path.strip("/").split("/")[3 if path.startswith("/apis/") else 2 :]
    parts = parts[2:] if parts[:1] == ["namespaces"] and len(parts) > 2 else parts
    verb = _VERBS.get(method) or ("watch" if "watch" in params else "get" if len(parts) > 1 else "list")
    return _RbacAction(verb, "/".join(parts[:1] + parts[2:]))


def _date(header: str | None) -> float | None:
    try:
        parts = parsedate_tz(header)
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None


def _retry_after(headers: Mapping[str, str], now: float) -> float:
    text = headers.get("Retry-After", "")
    if text.isdecimal():
        return float(text)
    return (_date(text) or 0) - (_date(headers.get("Date")) or now)


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError):
        return "the connection was lost"
    # aiohttp's own message for a proxy's refusal is not shown, because it includes the proxy's password.
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answers {error.status} {error.message}"
    if isinstance(error, aiohttp.InvalidURL):
        return f"not a valid URL: {error.__cause__ or error}"
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
        number = error.os_error.errno or 0
        return cause_of(error.os_error) if number > 0 else str(error.os_error)
    return str(error) or type(error).__name__
