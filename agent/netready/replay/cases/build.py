"""Builds the simulated node that probes read, from a test case's merged description (see layers.py)."""

import base64
import time
from ipaddress import ip_address
from typing import Any

import msgspec

from netready.host.facts import TIMED_OUT, Address, BgpSession, Exit, Link, Neighbour, Reply
from netready.model import Cluster, Json, Node
from netready.profiles.values import each
from netready.replay.cases import kernel
from netready.replay.cases.daemons import Daemon, Daemons, address_of
from netready.replay.cases.document import (
    Answer,
    GivenDaemon,
    GivenFile,
    GivenLink,
    GivenNeighbour,
    GivenNode,
)
from netready.replay.cases.filesystem import FileEntry, FileSystem
from netready.replay.cases.kernel import Kernel
from netready.replay.cases.layers import Layers
from netready.replay.cases.source import CNI_VERSIONS, DescribedNode, DescribedPlugin

_BINARY = FileEntry(text="\x7fELF", executable=True)
_DAY = 86400
_LINK_KEYS = ("up", "carrier", "kind", "mtu", "mac", "port", "local", "vni", "arp")


def node_of(layers: Layers) -> DescribedNode:
    daemons = {address_of(address): _daemon(daemon) for address, daemon in layers.daemons.items()}
    files = FileSystem(
        {f"/opt/cni/bin/{name}": _BINARY for name in layers.plugins}
        | ({} if layers.cni is None else _config_file(layers.cni))
        | {address: FileEntry("socket") for address in daemons if isinstance(address, str)}
        | {path: _entry(file) for path, file in layers.files.items()}
    )
    described = DescribedNode(
        _kernel(layers),
        files,
        Daemons(files, daemons),
        {
            name: Exit(None, error=TIMED_OUT) if command.hangs else Exit(command.exit, command.output)
            for name, command in layers.commands.items()
        },
        {
            name: DescribedPlugin(plugin.versions or CNI_VERSIONS, plugin.status or 0, plugin.message or "")
            for name, plugin in layers.plugins.items()
        },
    )
    if layers.in_cluster:
        own = layers.node
        described.node = _node(own.name or "node-1", own, own.runtime or "containerd://2.1.0")
        described.peers = tuple(_node(name, peer) for name, peer in layers.peers.items())
        described.cluster = Cluster(
            True, each(layers.cluster.api_addresses), each(layers.cluster.service_cidrs)
        )
    return described


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _config_file(config: Json) -> dict[str, FileEntry]:
    if "plugins" not in config:
        head = {key: config[key] for key in ("name", "cniVersion") if key in config}
        config = head | {"plugins": [config]}
    config = {"cniVersion": "1.0.0", "name": "pods"} | config
    return {
        f"/etc/cni/net.d/10-{config['name']}.conflist": FileEntry(text=_text(config), modified=time.time())
    }


def _entry(file: GivenFile) -> FileEntry:
    if file.link_to:
        return FileEntry("link", file.link_to)
    if file.directory:
        return FileEntry("directory", storage=file.storage)
    text = file.text or ""
    if file.json is not None:
        text = _text(file.json)
    elif file.token:
        claims = _text({"exp": int(time.time()) + (_DAY if file.token == "valid" else -_DAY)})
        encoded = base64.urlsafe_b64encode(claims.encode()).decode().rstrip("=")
        text = f"users:\n- name: cni\n  user:\n    token: header.{encoded}.signature\n"
    return FileEntry("file", text, file.executable, time.time() - (file.age or 0))


def _daemon(given: GivenDaemon) -> Daemon:
    return Daemon(
        given.state or "running",
        None if given.http is None else {path: _reply(answer) for path, answer in given.http.items()},
        given.grpc,
        tuple(
            BgpSession(name, state == "established", state == "refused")
            for name, state in (given.bgp or {}).items()
        ),
        given.tls or False,
        given.server_name or "",
        given.token or "",
    )


def _reply(answer: int | Answer) -> Reply:
    if isinstance(answer, int):
        return Reply(status=answer)
    return Reply(
        status=answer.status, body=(answer.text or "") if answer.json is None else _text(answer.json)
    )


def _node(name: str, given: GivenNode, runtime: str = "") -> Node:
    return Node(
        name,
        ready=given.ready is not False,
        addresses=tuple(str(ip_address(ip)) for ip in each(given.addresses)),
        pod_cidrs=each(given.pod_cidrs),
        labels={key: _text(value) for key, value in (given.labels or {}).items()},
        annotations={key: _text(value) for key, value in (given.annotations or {}).items()},
        runtime=runtime,
        ready_since=0.0 if given.ready_for is None else time.time() - given.ready_for,
    )


def _kernel(layers: Layers) -> Kernel:
    links = layers.links.items()
    return Kernel(
        {name: _link(name, link) for name, link in links},
        [Address(name, cidr) for name, link in links for cidr in each(link.addresses)],
        layers.routes,
        layers.rules,
        {
            (ip, name): _neighbour(entry)
            for name, link in links
            for ip, entry in (link.neighbours or {}).items()
        },
        {(mac, name): remote for name, link in links for mac, remote in (link.fdb or {}).items()},
        kernel.complete(layers.sysctls, list(layers.links)),
        {name: link.master for name, link in links if link.master and link.master in layers.links},
        layers.unrouted,
    )


def _link(name: str, link: GivenLink) -> Link:
    return Link(name, **{key: value for key in _LINK_KEYS if (value := getattr(link, key)) is not None})


def _neighbour(entry: str | GivenNeighbour) -> Neighbour | None:
    if isinstance(entry, str):
        return Neighbour(entry, permanent=True)
    return Neighbour(entry.mac, entry.permanent) if entry.mac else None
