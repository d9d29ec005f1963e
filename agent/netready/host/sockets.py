"""Connects to a daemon's socket, or sends it an HTTP request."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from tenacity import retry, retry_if_exception_type, wait_fixed

from netready.host.credentials import NOTHING, Loaded, system_trust
from netready.host.facts import READ_FAILED, TIMED_OUT, Reply, Unreadable
from netready.util.errors import cause_of

MAX_BODY_BYTES = 256 * 1024
# An HTTP/2 client opens with this fixed line and a SETTINGS frame (RFC 9113, section 3.4).
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000 04 00 00000000")
# These errors mean that the agent lacks a right or a resource, so they say nothing about the daemon.
_AGENT_ERRNOS = {errno.EPERM, errno.ENOMEM, errno.EACCES, errno.ENFILE, errno.EMFILE, errno.ENOBUFS}


async def connect(address: str | tuple[str, int], seconds: float, grpc: bool = False) -> Reply:
    try:
        async with asyncio.timeout(seconds), connection(address) as connected:
            if grpc:
                await _greet(connected)
            return Reply()
    except OSError as error:
        return refusal(error, str(address))


async def _greet(connected: socket.socket) -> None:
    """Sends the HTTP/2 preface and awaits any reply, which shows that a gRPC server is alive."""
    loop = asyncio.get_running_loop()
    await loop.sock_sendall(connected, _HTTP2_PREFACE)
    if not await loop.sock_recv(connected, 4096):
        raise ConnectionResetError(errno.ECONNRESET, "closed without a word")


@retry(retry=retry_if_exception_type(BlockingIOError), wait=wait_fixed(0.1))
async def _connect_unix(unix: socket.socket, path: str) -> None:
    """Connects to a unix socket, and retries while the socket's backlog is full.

    asyncio's own sock_connect() would report a full backlog as a successful connection.
    """
    unix.connect(path)


@asynccontextmanager
async def connection(address: str | tuple[str, int]) -> AsyncIterator[socket.socket]:
    if isinstance(address, str):
        with socket.socket(socket.AF_UNIX) as unix:
            unix.setblocking(False)
            await _connect_unix(unix, address)
            yield unix
    else:
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        with socket.socket(family) as tcp:
            tcp.setblocking(False)
            await asyncio.get_running_loop().sock_connect(tcp, address)
            yield tcp


async def get(
    url: str,
    unix_socket: str,
    headers: dict[str, str],
    insecure: bool,
    seconds: float,
    largest: int = MAX_BODY_BYTES,
    loaded: Loaded = NOTHING,
) -> Reply:
    # Importing aiohttp is slow, and `netready check` does not need it on the many nodes with no HTTP probe.
    import aiohttp

    # Messages name only the server, because the rest of the URL may be secret.
    server = urlsplit(url).netloc.rpartition("@")[2]
    is_plain = urlsplit(url).scheme == "http"
    connector = aiohttp.UnixConnector(unix_socket) if unix_socket else aiohttp.TCPConnector()
    try:
        async with (
            asyncio.timeout(seconds),
            aiohttp.ClientSession(connector=connector, auto_decompress=False) as session,
            # Redirects are not followed, because one could lead off the node.
            session.get(
                url,
                headers={"Accept-Encoding": "identity"} | headers | loaded.headers,
                allow_redirects=False,
                ssl=loaded.trust or (False if insecure or is_plain else system_trust()),
                server_hostname=loaded.server_name,
            ) as response,
        ):
            body = b""
            while len(body) < largest and (part := await response.content.read(largest - len(body))):
                body += part
            return Reply("", response.status, body.decode(errors="replace"), len(body) >= largest)
    except aiohttp.ClientSSLError as error:
        raise Unreadable(
            READ_FAILED, f"cannot verify the certificate of {server}: {tls_cause(error.os_error)}"
        ) from error
    except aiohttp.ClientConnectorError as error:
        return refusal(error.os_error, server)
    except OSError as error:
        return refusal(error, server)
    except (ValueError, aiohttp.NonHttpUrlClientError) as error:
        # No request was sent, so the error says nothing about the daemon.
        raise Unreadable(READ_FAILED, f"the URL or a header for {server} is not valid") from error
    except aiohttp.ClientError:
        return Reply(error="no valid HTTP answer")


def tls_cause(error: OSError) -> str:
    cause = getattr(error, "verify_message", None) or getattr(error, "reason", None) or "the handshake failed"
    return str(cause)


def refusal(error: OSError, target: str) -> Reply:
    """Turns a failed connection into a reply, or raises Unreadable if the daemon is not to blame."""
    if isinstance(error, TimeoutError):
        return Reply(error=TIMED_OUT)
    if error.errno in _AGENT_ERRNOS or isinstance(error, socket.gaierror):
        raise Unreadable(READ_FAILED, f"the agent cannot connect to {target}: {error.strerror}")
    return Reply(error=cause_of(error) if error.errno else "connection refused")
