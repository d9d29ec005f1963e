"""Calls grpc.health.v1.Health/Check. Its two messages have one field each, so they need no protobuf."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import h2.connection
import h2.events
import h2.exceptions

from netready.host import sockets
from netready.host.credentials import Loaded
from netready.host.facts import READ_FAILED, Reply, Unreadable

_METHOD = "/grpc.health.v1.Health/Check"
_STREAM = 1
_MOST_BYTES = 64 * 1024
_NOT_GRPC = Reply(error="no valid gRPC answer")
# These are the values of HealthCheckResponse.ServingStatus (grpc/grpc-proto: grpc/health/v1/health.proto).
_SERVING_STATUS = {1: "SERVING", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}
_CODES = {
    b"5": "NOT_FOUND",
    b"7": "PERMISSION_DENIED",
    b"8": "RESOURCE_EXHAUSTED",
    b"12": "UNIMPLEMENTED",
    b"13": "INTERNAL",
    b"14": "UNAVAILABLE",
    b"16": "UNAUTHENTICATED",
}
# A proxy may refuse with an HTTP status. This maps it to a gRPC code, as gRPC clients do
# (grpc/grpc: doc/http-grpc-status-mapping.md).
_BY_PROXY: dict[bytes | None, bytes] = {b"401": b"16", b"403": b"7", b"404": b"12"}

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def check(
    address: str | tuple[str, int], service: str, tls: bool, insecure: bool, seconds: float, loaded: Loaded
) -> Reply:
    """Makes the health check, and returns a reply whose body is the name of a status or an error code.

    The server's own text is left out, because it could echo the token.
    """
    host = "localhost" if isinstance(address, str) else address[0]
    name = loaded.server_name or host
    headers = {
        ":method": "POST",
        ":scheme": "https" if tls else "http",
        ":path": _METHOD,
        ":authority": f"[{name}]" if ":" in name else name,
        "content-type": "application/grpc",
        "te": "trailers",
    }
    context = _tls_context(loaded, insecure) if tls else None
    try:
        async with asyncio.timeout(seconds), _streams(address, context, name) as streams:
            return await _call(streams, headers | loaded.headers, _request(service))
    except ssl.SSLError as error:
        raise Unreadable(READ_FAILED, f"cannot set up TLS with {name}: {sockets.tls_cause(error)}") from None
    except OSError as error:
        return sockets.refusal(error, host)
    except h2.exceptions.H2Error:
        return _NOT_GRPC


def _tls_context(loaded: Loaded, insecure: bool) -> ssl.SSLContext:
    if insecure:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    else:
        context = loaded.trust or ssl.create_default_context()
    context.set_alpn_protocols(["h2"])
    return context


@asynccontextmanager
async def _streams(
    address: str | tuple[str, int], context: ssl.SSLContext | None, name: str
) -> AsyncIterator[Streams]:
    async with sockets.connection(address) as connected:
        # asyncio closes the socket that it is given, and so does sockets.connection(), so asyncio gets a
        # copy.
        reader, writer = await asyncio.open_connection(
            sock=connected.dup(), ssl=context, server_hostname=name if context else None
        )
        try:
            yield reader, writer
        finally:
            writer.transport.abort()


async def _call(streams: Streams, headers: dict[str, str], request: bytes) -> Reply:
    reader, writer = streams
    connection = h2.connection.H2Connection()
    connection.initiate_connection()
    connection.send_headers(_STREAM, list(headers.items()))
    connection.send_data(_STREAM, request, end_stream=True)
    fields: dict[bytes, bytes] = {}
    body, left = b"", _MOST_BYTES
    writer.write(connection.data_to_send())
    while data := await reader.read(left):
        left -= len(data)
        for event in connection.receive_data(data):
            if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
                fields.update(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                body += event.data
            elif isinstance(event, h2.events.StreamEnded | h2.events.StreamReset):
                return _reply(fields.get(b"grpc-status") or _BY_PROXY.get(fields.get(b":status")), body)
        writer.write(connection.data_to_send())
    return _NOT_GRPC


def _request(service: str) -> bytes:
    """Encodes a HealthCheckRequest, whose field 1 is the service's name, behind gRPC's five-byte header."""
    name = service.encode()
    length, varint = len(name), b""
    while length > 127:
        length, varint = length >> 7, varint + bytes([length & 127 | 128])
    message = b"\x0a" + varint + bytes([length]) + name if name else b""
    return b"\0" + len(message).to_bytes(4) + message


def _reply(code: bytes | None, body: bytes) -> Reply:
    if code is None:
        return _NOT_GRPC
    if code != b"0":
        word = _CODES.get(code, "ERROR")
    else:
        # Protobuf leaves out a field whose value is 0, and the status 0 means UNKNOWN.
        has_status = len(body) >= 7 and (body[0], body[5]) == (0, 0x08)
        word = _SERVING_STATUS.get(body[6] if has_status else 0, "UNKNOWN")
    return Reply(status=200 if word == "SERVING" else 503, body=word)
