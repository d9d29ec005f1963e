"""Asks Cilium's agent for its status, and keeps the little of it that probes judge by."""

import re

import msgspec
from msgspec import Struct

from netready.host import sockets
from netready.host.facts import AddressPool, CiliumStatus, Reply

STATUS_URL = "http://localhost/v1/healthz"
# The status can be large, because it lists every address and several controllers for each pod.
_LARGEST = 4 * 1024 * 1024
# Only an allocator with a fixed range says "from" (cilium/cilium: pkg/ipam/hostscope.go).
_POOL = re.compile(r"IPv[46]: (\d{1,30})/(\d{1,30}) allocated from ([0-9a-f.:]+/\d+)")


class _Routing(Struct, rename="kebab"):
    inter_host_routing_mode: str = ""
    intra_host_routing_mode: str = ""
    tunnel_protocol: str = ""


class _Ipam(Struct):
    status: str = ""


class _CiliumStatus(Struct):
    routing: _Routing | None = None
    ipam: _Ipam | None = None


async def status(path: str, seconds: float) -> CiliumStatus:
    return status_in(await sockets.get(STATUS_URL, path, {}, False, seconds, _LARGEST))


def status_in(reply: Reply) -> CiliumStatus:
    if reply.error:
        return CiliumStatus(reply.error)
    try:
        said = msgspec.json.decode(reply.body, type=_CiliumStatus)
    except (msgspec.DecodeError, RecursionError):
        # The agent answered, so it is alive, even though its status cannot be understood.
        return CiliumStatus()
    routing, pools = said.routing or _Routing(), _POOL.findall(said.ipam.status if said.ipam else "")
    mode = routing.inter_host_routing_mode, routing.intra_host_routing_mode
    return CiliumStatus(
        tunnel=routing.tunnel_protocol if routing.inter_host_routing_mode == "Tunnel" else "",
        kernel_routes=mode == ("Native", "Legacy"),
        ebpf_routes=mode == ("Native", "BPF"),
        pools=tuple(AddressPool(cidr, int(used), int(size)) for used, size, cidr in pools),
    )
