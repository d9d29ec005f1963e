"""The HTTP exchange in which a canary reports to its node's agent, and a pod is told what to test."""

import socket
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from netready.proof.reports import Key, Observed, Port, Short, Target

ROUTE = "/canary"
# A trial pod fetches its Orders from this route.
TRIAL_ROUTE = "/trial"
UID_HEADER = "X-Pod-Uid"
_LONGEST_ANSWER = 65536


class Report(Struct, frozen=True):
    observed: Observed
    interval: Annotated[float, Meta(gt=0, le=3600)]
    # This maps each address or name to its round-trip time in milliseconds. The times change in every round,
    # so they are kept out of `observed`.
    round_trips: dict[Short, float]
    # Echoes to and from this canary are signed with this key.
    key: Key
    # Every canary listens on this UDP port.
    port: Port


class Orders(Struct, frozen=True):
    targets: tuple[Target, ...] = ()
    # These are the endpoints of the kubernetes Service. `hosts_api_server` is true if one is on this node.
    api_servers: tuple[tuple[str, Port], ...] = ()
    hosts_api_server: bool = False


def ask(agent: socket.socket, method: str, route: str, pod_uid: str, body: bytes = b"") -> Orders:
    """Sends one request to the node's agent, and raises OSError unless the agent answers with orders.

    The request is written by hand because http.client would cost 6 MiB on every node, with OpenSSL.
    """
    host, port = agent.getpeername()[:2]
    head = (
        f"{method} {route} HTTP/1.1",
        f"Host: [{host}]:{port}" if ":" in host else f"Host: {host}:{port}",
        f"{UID_HEADER}: {pod_uid}",
        f"Content-Length: {len(body)}",
        # The agent closes the connection after it has answered, so the answer can be read up to the end of
        # the stream.
        "Connection: close",
    )
    agent.sendall("\r\n".join(head).encode() + b"\r\n\r\n" + body)
    with agent.makefile("rb") as stream:
        answer = stream.read(_LONGEST_ANSWER)
    if not answer.startswith(b"HTTP/1."):
        raise OSError("the answer is not HTTP" if answer else "the connection was closed without an answer")
    if (status := answer[9:12].decode(errors="replace")) != "200":
        raise OSError(f"status {status}")
    try:
        return msgspec.json.decode(answer.partition(b"\r\n\r\n")[2], type=Orders)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise OSError(str(error)) from error
