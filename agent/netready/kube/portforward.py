"""Opens one TCP connection to a pod's port, through the API server and the kubelet.

The connection is a WebSocket. The first byte of each message names a channel, for data or for errors, and
the first message on each channel carries the port number in two bytes.

The port-forward in the `kubernetes` package is not used. It drops the impersonation headers, takes client
keys only from files, and cannot pass a SOCKS or HTTPS proxy. Correcting that would take a second, blocking
copy of the connection code in client.py, which is longer than this module.
"""

import contextlib
from collections.abc import AsyncIterator

import aiohttp

from netready.kube.client import Api
from netready.model import Json

PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = b"\0", b"\1"


class ForwardEnded(Exception):
    """The connection is over. The message is the container runtime's error, or empty after a clean close."""


class Forward:
    def __init__(self, websocket: aiohttp.ClientWebSocketResponse) -> None:
        self._websocket = websocket
        self._opened: set[bytes] = set()

    async def send(self, data: bytes) -> None:
        # A failed send is ignored, because the next `receive` reports why the connection ended.
        with contextlib.suppress(ConnectionError):
            await self._websocket.send_bytes(_DATA + data)

    async def receive(self) -> bytes:
        """Waits for at least one byte from the pod, or raises ForwardEnded."""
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
