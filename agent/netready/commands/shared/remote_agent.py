"""Finds the agents' pods, and calls their HTTP routes from outside the cluster through a port-forward."""

import asyncio
import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypedDict

import msgspec

from netready import names
from netready.commands.shared import cluster, progress
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.portforward import Forward, ForwardEnded, forward
from netready.model import Json
from netready.report import document, scheduling
from netready.util.errors import UserError
from netready.util.text import printable, shortened

_MAX_ANSWER_BYTES = 16 * 1024 * 1024
_LONGEST_HEAD = 16 * 1024
_TIMEOUT = 15.0
_DEFAULT_PORT = int(names.DEFAULT_LISTEN.rpartition(":")[2])


class _Metadata(TypedDict, total=False):
    name: str
    namespace: str
    labels: Any
    annotations: Any
    creationTimestamp: Any
    deletionTimestamp: Any


class _AgentContainer(TypedDict, total=False):
    image: str
    command: Any
    args: Any
    ports: Any


class _AgentContainerStatus(TypedDict, total=False):
    state: Any
    restartCount: int


class _Spec(TypedDict, total=False):
    nodeName: str
    containers: list[_AgentContainer]


class _Status(TypedDict, total=False):
    phase: str
    containerStatuses: list[_AgentContainerStatus] | None


class _AgentPod(TypedDict):
    """The fields of an agent's pod that are needed to reach the agent, or to say why it does not answer."""

    metadata: _Metadata
    spec: _Spec
    status: _Status


class _BadAnswer(Exception):
    """The port-forward works, but what came through it is not a usable answer from an agent."""


async def agent_pods(api: Api, node_name: str | None = None) -> dict[str, Json]:
    """Returns the running agent pods, keyed by the name of their node."""
    return _running_by_node(await all_agent_pods(api, node_name))


async def all_agent_pods(api: Api, node_name: str | None = None) -> list[Json]:
    """Returns the agent pods, whether they are running or not, with only the fields of _AgentPod.

    Anyone can put the agent's labels on a pod, so other namespaces are searched only if the trusted
    namespaces hold no agent.
    """
    selector = cluster.AGENTS | ({"fieldSelector": f"spec.nodeName={node_name}"} if node_name else {})
    found: list[Json] = []
    namespaces = dict.fromkeys(cluster.trusted_namespaces(api))
    paths = [f"/api/v1/namespaces/{namespace}/pods" for namespace in namespaces]
    for path in paths:
        found += await cluster.if_allowed(api, path, selector, keep=_essentials) or ()
    if found or (node_name and await _has_an_agent(api, paths)):
        return found
    return [kept async for pod in cluster.items(api, cluster.PODS, selector) for kept in _essentials(pod)]


def _essentials(pod: Json) -> Iterator[Json]:
    try:
        yield dict(msgspec.convert(pod, _AgentPod))
    except msgspec.ValidationError as error:
        raise UserError(f"netready does not understand the server's list of pods: {error}") from error


async def _has_an_agent(api: Api, paths: Iterable[str]) -> bool:
    for path in paths:
        with cluster.ignoring(403):
            async for _ in cluster.items(api, path, {**cluster.AGENTS, "limit": 20}):
                return True
    return False


def _running_by_node(pods: Iterable[Json]) -> dict[str, Json]:
    # A node can have two agent pods during a rollout. A pod that is not being deleted wins, then the newer.
    ordered = sorted(
        pods,
        key=lambda pod: ("deletionTimestamp" not in pod["metadata"], pod["metadata"]["creationTimestamp"]),
    )
    return {pod["spec"]["nodeName"]: pod for pod in ordered if pod["status"].get("phase") == "Running"}


async def agent_on(api: Api, node_name: str) -> Json:
    pods = await all_agent_pods(api, node_name)
    if pod := _running_by_node(pods).get(node_name):
        return pod
    if pods:
        raise UserError(f"the agent on {node_name} is not running: its pod {_state(pods[0])}")
    # The Node is fetched only so that a Node that does not exist gets an error which says so.
    with cluster.ignoring(403):
        await cluster.node_named(api, node_name)
    raise UserError(f"no agent runs on {node_name}; see netready explain node/{node_name}")


async def fetch(api: Api, pod: Json, route: str) -> Any:
    """Returns the JSON that the agent in `pod` serves at `route`."""
    progress.note(f"asking the agent on {pod['spec']['nodeName']}")
    async with contextlib.aclosing(_PodConnection(api, pod)) as connection:
        return await connection.fetch(route)


class _PodConnection:
    """Sends requests to one pod over a single port-forward. The caller must close it after a failure."""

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
        # Closing a WebSocket waits for the other end's reply, which a hung kubelet never sends.
        with contextlib.suppress(TimeoutError, ApiError):
            async with asyncio.timeout(1):
                await self._stack.aclose()


class AgentConnection:
    """Sends requests to the agent on one node, and finds the new pod when that agent is replaced."""

    def __init__(self, api: Api, node_name: str) -> None:
        self._api = api
        self._node_name = node_name
        self._connection: _PodConnection | None = None
        self._lock = asyncio.Lock()

    async def _fetch(self, route: str) -> Any:
        async with self._lock:
            # The agent closes idle connections, so a request that fails on an old one is sent on a new one.
            if self._connection:
                with contextlib.suppress(UserError):
                    return await self._fetch_or_close(self._connection, route)
            try:
                self._connection = _PodConnection(self._api, await agent_on(self._api, self._node_name))
            except ApiError as error:
                raise UserError(str(error)) from error
            return await self._fetch_or_close(self._connection, route)

    async def status(self) -> Json:
        answer = await self._fetch("/status")
        if not document.is_report(answer):
            raise UserError(f"what answers on {self._node_name} is not a netready agent")
        return dict(answer)

    async def snapshot(self) -> Json:
        answer = await self._fetch("/snapshot")
        if not isinstance(answer, dict) or answer.get("kind") != "Snapshot":
            raise UserError(f"what answers on {self._node_name} is not a netready agent")
        return answer

    async def _fetch_or_close(self, connection: _PodConnection, route: str) -> Any:
        try:
            return await connection.fetch(route)
        except BaseException:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.aclose()


async def _get(tunnel: Forward, route: str) -> tuple[int, bytes]:
    """Sends a GET, and returns the status and the body.

    aiohttp cannot send a request through a WebSocket. The agent always sends a Content-Length, so no more
    of HTTP than this is needed.
    """
    await tunnel.send(f"GET {route} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    received = b""
    while b"\r\n\r\n" not in received and len(received) < _LONGEST_HEAD:
        received += await tunnel.receive()
    head, _, start = received.partition(b"\r\n\r\n")
    status = re.match(rb"HTTP/1\.[01] (\d{3})", head)
    length = re.search(rb"\r\ncontent-length: *(\d{1,18})", head, re.IGNORECASE)
    if not status or not length:
        raise _BadAnswer("what answers is not a netready agent")
    if int(length[1]) > _MAX_ANSWER_BYTES:
        raise _BadAnswer(f"its answer is larger than the limit of {_MAX_ANSWER_BYTES // 2**20} MiB")
    body = bytearray(start)
    while len(body) < int(length[1]):
        body += await tunnel.receive()
    return int(status[1]), bytes(body)


def _parsed(route: str, status: int, body: bytes) -> Any:
    if status == 404:
        raise _BadAnswer(f"it is from a release that has no {route}")
    if status != 200:
        raise _BadAnswer(f"it answers {status}: {shortened(body.decode(errors='replace').strip(), 200)}")
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise _BadAnswer("what answers is not a netready agent") from None


def _port(pod: Json) -> int:
    ports = (port for container in pod["spec"]["containers"] for port in container.get("ports") or ())
    return next((int(port["containerPort"]) for port in ports if port.get("name") == "status"), _DEFAULT_PORT)


def _why_it_ended(pod: Json, message: str) -> str:
    # The container runtime reports a failed port-forward only as text, with no error code.
    if "connection refused" not in message.lower():
        return message or "the connection was closed"
    if _waiting_for(pod):
        return f"its pod {_state(pod)}"
    return f"nothing listens on port {_port(pod)} of the node's loopback; see its log, and listen.address"


def _waiting_for(pod: Json) -> str:
    containers = pod["status"].get("containerStatuses") or ()
    states = (container.get("state", {}).get("waiting", {}) for container in containers)
    return next((str(state["reason"]) for state in states if state.get("reason")), "")


def _state(pod: Json) -> str:
    state = f"in {reason}" if (reason := _waiting_for(pod)) else pod["status"].get("phase")
    return f"{scheduling.full_name(pod)} is {state}"
