"""Connects to a daemon's socket or health URL."""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from io import FileIO
from ipaddress import ip_address
from urllib.parse import urlsplit

from netready.host.credentials import NOTHING, Loaded, system_trust
from netready.host.facts import READ_FAILED, TIMED_OUT, Reply, Unreadable
from netready.host.linux.constants import O_PATH

MAX_BODY_BYTES = 256 * 1024
_ACCEPTS_CONNECTIONS = b"00010000"
# The magic line, and an empty SETTINGS frame (RFC 9113, section 3.4).
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000 04 00 00000000")
# These say that the agent, not the daemon, is short of something.
_OUR_FAULT = {1, 12, 13, 23, 24, 105}  # EPERM, ENOMEM, EACCES, ENFILE, EMFILE, ENOBUFS


def pin(path: str) -> FileIO | None:
    """Holds on to a socket's file, so that connecting has no path to look up. None if there is none."""
    try:
        pinned = FileIO(path, opener=lambda name, _: os.open(name, O_PATH))
    except (FileNotFoundError, IsADirectoryError):
        return None
    # connect() asks the same of the file system. If that hangs, let it be here and not in the loop.
    os.access(short_path(pinned), os.W_OK)
    return pinned


def short_path(pinned: FileIO) -> str:
    """Another name for a socket, as the host root can push its own past the limit of 107 bytes."""
    return f"/proc/self/fd/{pinned.fileno()}"


def listening(file_name: str) -> Reply:
    ending = os.fsencode(f"/{file_name}\n")
    with open("/proc/self/net/unix", "rb") as table:
        found = any(line.endswith(ending) and line.split()[3] == _ACCEPTS_CONNECTIONS for line in table)
    return Reply() if found else Reply(error="nothing listens")


async def connect(address: str | tuple[str, int], seconds: float, grpc: bool = False) -> Reply:
    try:
        async with asyncio.timeout(seconds), connection(address) as connected:
            if grpc:
                await _greet(connected)
            return Reply()
    except OSError as error:
        return refusal(error, str(address))


async def _greet(connected: socket.socket) -> None:
    """Opens HTTP/2, to which a server must reply with its settings. No call is made."""
    loop = asyncio.get_running_loop()
    await loop.sock_sendall(connected, _HTTP2_PREFACE)
    if not await loop.sock_recv(connected, 4096):
        raise ConnectionResetError(errno.ECONNRESET, "closed without a word")


@asynccontextmanager
async def connection(address: str | tuple[str, int]) -> AsyncIterator[socket.socket]:
    if isinstance(address, str):
        # asyncio would take a full backlog for success.
        with socket.socket(socket.AF_UNIX) as unix:
            unix.setblocking(False)
            while True:
                try:
                    unix.connect(address)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.1)
            yield unix
    else:
        family = socket.AF_INET6 if _is_ipv6(address[0]) else socket.AF_INET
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
    # `netready check` starts sooner on the many nodes that have no HTTP probe.
    import aiohttp

    # The rest of the URL may be secret.
    server = urlsplit(url).netloc.rpartition("@")[2]
    is_plain = urlsplit(url).scheme == "http"
    connector = aiohttp.UnixConnector(unix_socket) if unix_socket else aiohttp.TCPConnector()
    try:
        async with (
            asyncio.timeout(seconds),
            aiohttp.ClientSession(connector=connector, auto_decompress=False) as session,
            # A redirect could lead off the node.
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
        # Nothing was sent, so this says nothing of the daemon.
        raise Unreadable(READ_FAILED, f"the URL or a header for {server} is not valid") from error
    except aiohttp.ClientError:
        return Reply(error="no valid HTTP answer")


def tls_cause(error: OSError) -> str:
    cause = getattr(error, "verify_message", None) or getattr(error, "reason", None) or "the handshake failed"
    return str(cause)


def _is_ipv6(host: str) -> bool:
    try:
        return ip_address(host).version == 6
    except ValueError:
        return False


def refusal(error: OSError, target: str) -> Reply:
    if isinstance(error, TimeoutError):
        return Reply(error=TIMED_OUT)
    if error.errno in _OUR_FAULT or isinstance(error, socket.gaierror):
        raise Unreadable(READ_FAILED, f"the agent cannot connect to {target}: {error.strerror}")
    return Reply(error=os.strerror(error.errno).lower() if error.errno else "connection refused")
