"""Asks the agents from outside the cluster, through a port-forward."""

import asyncio
import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

from netready import names
from netready.commands.shared import cluster
from netready.commands.shared.local_agent import NOT_AN_AGENT
from netready.kube.client import Api, Params
from netready.kube.errors import ApiError
from netready.kube.portforward import Forward, ForwardEnded, forward
from netready.model import Json
from netready.report import terminal
from netready.util.errors import UserError
from netready.util.text import printable

_LARGEST = 16 * 1024 * 1024
_LONGEST_HEAD = 16 * 1024
_TIMEOUT = 15.0
_DEFAULT_PORT = int(names.DEFAULT_LISTEN.rpartition(":")[2])


class _BadAnswer(Exception):
    pass


async def agent_pods(api: Api) -> dict[str, Json]:
    """The running ones, by node."""
    return by_node(await all_agent_pods(api))


async def all_agent_pods(api: Api, node_name: str | None = None) -> list[Json]:
    """Running or not. Anyone can put those labels on a pod, so the trusted namespaces come first."""
    selector: Params = {"labelSelector": names.AGENT_SELECTOR}
    on_the_node = {**selector, "fieldSelector": f"spec.nodeName={node_name}"} if node_name else selector
    found: list[Json] = []
    paths = [f"/api/v1/namespaces/{one}/pods" for one in dict.fromkeys(cluster.trusted_namespaces(api))]
    for path in paths:
        found += await cluster.if_allowed(api, path, on_the_node) or ()
    if found or (node_name and await _any_in(api, paths, selector)):
        return found
    return [pod async for pod in cluster.items(api, "/api/v1/pods", on_the_node)]


async def _any_in(api: Api, paths: Iterable[str], selector: Params) -> bool:
    for path in paths:
        try:
            async for _ in cluster.items(api, path, {**selector, "limit": 20}):
                return True
        except ApiError as error:
            if error.status != 403:
                raise
    return False


def by_node(pods: Iterable[Json]) -> dict[str, Json]:
    # Of two on a node, the later wins: the one that is not being deleted, then the newer.
    ordered = sorted(
        pods,
        key=lambda pod: ("deletionTimestamp" not in pod["metadata"], pod["metadata"]["creationTimestamp"]),
    )
    return {pod["spec"]["nodeName"]: pod for pod in ordered if pod["status"].get("phase") == "Running"}


async def agent_on(api: Api, node_name: str) -> Json:
    pods = await all_agent_pods(api, node_name)
    if pod := by_node(pods).get(node_name):
        return pod
    if pods:
        raise UserError(f"the agent on {node_name} is not running: its pod {_state(pods[0])}")
    try:
        await cluster.node_named(api, node_name)
    except ApiError as error:
        if error.status != 403:
            raise
    raise UserError(f"no agent runs on {node_name}; see netready explain node/{node_name}")


async def fetch(api: Api, pod: Json, route: str) -> Any:
    """The JSON at one of an agent's routes."""
    async with contextlib.aclosing(Connection(api, pod)) as connection:
        return await connection.fetch(route)


def as_status(answer: Any, node_name: str) -> Json:
    try:
        terminal.lines(answer, verbose=True)
    except NOT_AN_AGENT as error:
        raise UserError(f"what answers on {node_name} is not a netready agent") from error
    return dict(answer)


def as_snapshot(answer: Any, node_name: str) -> Json:
    if not isinstance(answer, dict) or answer.get("kind") != "Snapshot":
        raise UserError(f"what answers on {node_name} is not a netready agent")
    return answer


class Connection:
    """Asks again and again over one port-forward. Close it after a failure."""

    def __init__(self, api: Api, pod: Json) -> None:
        self._api = api
        self._pod = pod
        self._stack = contextlib.AsyncExitStack()
        self._forward: Forward | None = None

    async def fetch(self, route: str) -> Any:
        pod = self._pod
        try:
            async with asyncio.timeout(_TIMEOUT):
                if not self._forward:
                    self._forward = await self._stack.enter_async_context(forward(self._api, pod, _port(pod)))
                return _parsed(route, *await _get(self._forward, route))
        except TimeoutError:
            cause = f"no answer in {_TIMEOUT:.0f}s"
        except ForwardEnded as ended:
            cause = _why_it_ended(pod, str(ended))
        except (ApiError, _BadAnswer) as error:
            cause = str(error)
        raise UserError(printable(f"cannot ask the agent on {pod['spec']['nodeName']}: {cause}"))

    async def aclose(self) -> None:
        self._forward = None
        # A far end that hangs never answers the goodbye.
        with contextlib.suppress(TimeoutError, ApiError):
            async with asyncio.timeout(1):
                await self._stack.aclose()


class AgentConnection:
    """To the agent on one node, whichever pod that is at the time."""

    def __init__(self, api: Api, node_name: str) -> None:
        self._api = api
        self._node_name = node_name
        self._connection: Connection | None = None
        self._one_at_a_time = asyncio.Lock()

    async def fetch(self, route: str) -> Any:
        async with self._one_at_a_time:
            # The agent closes a connection that has been idle, which is no failure.
            if self._connection:
                with contextlib.suppress(UserError):
                    return await self._over(self._connection, route)
            try:
                self._connection = Connection(self._api, await agent_on(self._api, self._node_name))
            except ApiError as error:
                raise UserError(str(error)) from error
            return await self._over(self._connection, route)

    async def status(self) -> Json:
        return as_status(await self.fetch("/status"), self._node_name)

    async def _over(self, connection: Connection, route: str) -> Any:
        try:
            return await connection.fetch(route)
        except BaseException:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.aclose()


async def _get(link: Forward, route: str) -> tuple[int, bytes]:
    """The agent gives the length of each answer, so this is all of HTTP that is needed."""
    await link.send(f"GET {route} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    received = b""
    while b"\r\n\r\n" not in received and len(received) < _LONGEST_HEAD:
        received += await link.receive()
    head, _, start = received.partition(b"\r\n\r\n")
    status = re.match(rb"HTTP/1\.[01] (\d{3})", head)
    length = re.search(rb"\r\ncontent-length: *(\d{1,18})", head, re.IGNORECASE)
    if not status or not length:
        raise _BadAnswer("what answers is not a netready agent")
    if int(length[1]) > _LARGEST:
        raise _BadAnswer(f"its answer is larger than the limit of {_LARGEST // 2**20} MiB")
    body = bytearray(start)
    while len(body) < int(length[1]):
        body += await link.receive()
    return int(status[1]), bytes(body)


def _parsed(route: str, status: int, body: bytes) -> Any:
    if status == 404:
        raise _BadAnswer(f"it is from a release that has no {route}")
    if status != 200:
        raise _BadAnswer(f"it answers {status}: {body[:200].decode(errors='replace').strip()}")
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise _BadAnswer("what answers is not a netready agent") from None


def _port(pod: Json) -> int:
    ports = (port for container in pod["spec"]["containers"] for port in container.get("ports") or ())
    return next((int(port["containerPort"]) for port in ports if port.get("name") == "status"), _DEFAULT_PORT)


def _why_it_ended(pod: Json, said: str) -> str:
    if "connection refused" not in said.lower():
        return said or "the connection was closed"
    if _waiting_for(pod):
        return f"its pod {_state(pod)}"
    return f"nothing listens on port {_port(pod)} of the node's loopback; see its log, and listen.address"


def _waiting_for(pod: Json) -> str:
    states = (one.get("state", {}).get("waiting", {}) for one in pod["status"].get("containerStatuses") or ())
    return next((str(state["reason"]) for state in states if state.get("reason")), "")


def _state(pod: Json) -> str:
    state = f"in {reason}" if (reason := _waiting_for(pod)) else pod["status"].get("phase")
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']} is {state}"
