"""One TCP connection to a port of a pod, through the API server and the kubelet.

It is a WebSocket whose messages begin with a channel's number. A channel opens with the port's two bytes.
"""

import contextlib
from collections.abc import AsyncIterator

import aiohttp

from netready.kube.client import Api
from netready.model import Json

PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = b"\0", b"\1"


class ForwardEnded(Exception):
    """The text is the container runtime's, and empty if the pod just closed the connection."""


class Forward:
    def __init__(self, websocket: aiohttp.ClientWebSocketResponse) -> None:
        self._websocket = websocket
        self._opened: set[bytes] = set()

    async def send(self, data: bytes) -> None:
        # If the far end has gone, `receive` says why.
        with contextlib.suppress(ConnectionError):
            await self._websocket.send_bytes(_DATA + data)

    async def receive(self) -> bytes:
        """Whatever comes next, and never nothing."""
        while (message := await self._websocket.receive()).type is aiohttp.WSMsgType.BINARY:
            channel, data = message.data[:1], bytes(message.data[1:])
            if channel not in self._opened:
                self._opened.add(channel)
                data = data[2:]
            if data and channel == _ERROR:
                raise ForwardEnded(data.decode(errors="replace"))
            if data:
                return data
        raise ForwardEnded("")


def pod_path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


@contextlib.asynccontextmanager
async def forward(api: Api, pod: Json, port: int) -> AsyncIterator[Forward]:
    async with api.websocket(f"{pod_path(pod)}/portforward", {"ports": port}, PROTOCOL) as websocket:
        yield Forward(websocket)
