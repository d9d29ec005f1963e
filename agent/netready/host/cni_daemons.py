"""Asks Cilium's agent and Calico's BIRD for their status, and keeps only the parts that probes judge by."""

import asyncio
import re
from contextlib import closing

import msgspec
from msgspec import Struct

from netready.host import sockets
from netready.host.facts import AddressPool, BgpSession, BirdStatus, CiliumStatus, Reply

CILIUM_STATUS_URL = "http://localhost/v1/healthz"
# Cilium's status can be large, because it lists every address and several controllers for each pod.
_MOST_CILIUM_BYTES = 4 * 1024 * 1024
# Cilium's status says "allocated from RANGE" only for a pool with a fixed range (cilium/cilium:
# pkg/ipam/hostscope.go).
_POOL = re.compile(r"IPv[46]: (\d{1,30})/(\d{1,30}) allocated from ([0-9a-f.:]+/\d+)")
_MOST_BIRD_LINES = 20_000


class _Routing(Struct, rename="kebab"):
    inter_host_routing_mode: str = ""
    intra_host_routing_mode: str = ""
    tunnel_protocol: str = ""


class _Ipam(Struct):
    status: str = ""


class _CiliumStatus(Struct):
    routing: _Routing | None = None
    ipam: _Ipam | None = None


async def cilium_status(path: str, seconds: float) -> CiliumStatus:
    return parse_cilium_status(
        await sockets.get(CILIUM_STATUS_URL, path, {}, False, seconds, _MOST_CILIUM_BYTES)
    )


def parse_cilium_status(reply: Reply) -> CiliumStatus:
    if reply.error:
        return CiliumStatus(reply.error)
    try:
        said = msgspec.json.decode(reply.body, type=_CiliumStatus)
    except (msgspec.DecodeError, RecursionError):
        # Cilium's agent has answered, so it is alive, even though its status cannot be parsed.
        return CiliumStatus()
    routing, pools = said.routing or _Routing(), _POOL.findall(said.ipam.status if said.ipam else "")
    mode = routing.inter_host_routing_mode, routing.intra_host_routing_mode
    return CiliumStatus(
        tunnel=routing.tunnel_protocol if routing.inter_host_routing_mode == "Tunnel" else "",
        kernel_routes=mode == ("Native", "Legacy"),
        ebpf_routes=mode == ("Native", "BPF"),
        pools=tuple(AddressPool(cidr, int(used), int(size)) for used, size, cidr in pools),
    )


async def bird_status(path: str, seconds: float) -> BirdStatus:
    try:
        async with asyncio.timeout(seconds):
            reader, writer = await asyncio.open_unix_connection(path)
            with closing(writer):
                await reader.readline()  # BIRD sends a greeting first.
                writer.write(b"show protocols\n")
                return await _bgp_sessions(reader)
    except OSError as error:
        return BirdStatus(sockets.refusal(error, "BIRD's socket").error)


async def _bgp_sessions(reader: asyncio.StreamReader) -> BirdStatus:
    """Parses the BGP sessions out of BIRD's list of protocols.

    BIRD starts each line with a code and a dash, or with a space. Its last line has no dash.
    """
    sessions = []
    for _ in range(_MOST_BIRD_LINES):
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
