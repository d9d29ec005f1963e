"""Reads the state of BGP sessions, from BIRD or from the kernel."""

import asyncio
import contextlib

from netready.host import sockets
from netready.host.facts import BgpSession, BirdStatus, TcpPort
from netready.model import Family

_MOST_LINES = 20_000
_ESTABLISHED, _LISTEN = "01", "0A"


async def show_protocols(path: str, seconds: float) -> BirdStatus:
    try:
        async with asyncio.timeout(seconds):
            reader, writer = await asyncio.open_unix_connection(path)
            with contextlib.closing(writer):
                await reader.readline()  # the greeting
                writer.write(b"show protocols\n")
                return await _sessions(reader)
    except OSError as error:
        return BirdStatus(sockets.refusal(error, "BIRD's socket").error)


async def _sessions(reader: asyncio.StreamReader) -> BirdStatus:
    """Each line starts with a code and a dash, or with a space. The last has a code and a space."""
    sessions = []
    for _ in range(_MOST_LINES):
        line = (await reader.readline()).decode(errors="replace")
        if not line:
            return BirdStatus("it closed the connection")
        has_code = line[:4].isdecimal()
        words = line[5 if has_code else 1 :].split()
        if words[1:2] == ["BGP"]:
            sessions.append(BgpSession(words[0], "Established" in words, "Connection refused" in line))
        if has_code and line[4:5] != "-":
            break
    return BirdStatus(sessions=tuple(sessions))


def tcp_port(port: int, family: Family) -> TcpPort:
    """The table lists the listeners first, so on a healthy node it is seldom read to its end."""
    ending, listening = f":{port:04X}", False
    with open("/proc/self/net/tcp" if family == 4 else "/proc/self/net/tcp6") as table:
        for line in table:
            _, local, remote, state, _ = line.split(maxsplit=4)
            listening |= state == _LISTEN and local.endswith(ending)
            if state == _ESTABLISHED and (local.endswith(ending) or remote.endswith(ending)):
                return TcpPort(listening, True)
    return TcpPort(listening, False)
