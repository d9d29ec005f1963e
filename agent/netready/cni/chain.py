"""Follows a network through Multus and flannel, to find every plugin that an ADD would run."""

import contextlib
import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

from netready.cni import conflist
from netready.cni.conflist import Network, Plugin
from netready.cni.gojson import Invalid, cidr
from netready.host.facts import NOT_MOUNTED, Unreadable
from netready.host.view import AgentHost

MULTUS_TYPES = ("multus", "multus-shim")
# These reference plugins make a pod's interface. Each of them runs its IPAM plugin as a binary.
INTERFACE_PLUGINS = (
    *("bridge", "ptp", "macvlan", "ipvlan", "vlan", "host-device", "tap", "dummy", "sriov"),
    *("win-bridge", "win-overlay"),
)

_FLANNEL_RANGE_KEYS = ("FLANNEL_NETWORK", "FLANNEL_IPV6_NETWORK", "FLANNEL_SUBNET", "FLANNEL_IPV6_SUBNET")
_FLANNEL_REQUIRED_KEYS = (
    _FLANNEL_RANGE_KEYS[:2],
    _FLANNEL_RANGE_KEYS[2:],
    ("FLANNEL_MTU",),
    ("FLANNEL_IPMASQ",),
)


@dataclass(frozen=True)
class Call:
    plugin: Plugin
    network: Network
    # `primary` is true for the first plugin in a config's list, which is the one that makes the interface.
    primary: bool
    # `caller` is the type of the plugin that runs this one, such as "multus". It is empty if the container
    # runtime runs this plugin itself.
    caller: str = ""
    extra_bin_dirs: tuple[str, ...] = ()


@dataclass
class Chain:
    calls: list[Call] = field(default_factory=list)
    # The main plugin makes the pod's interface, at the end of all delegation. It is None if it is not known.
    main: Call | None = None
    # If Multus cannot load its primary network, or delegates to itself, `broken` holds a reason code and a
    # message.
    broken: tuple[str, str] | None = None


def follow(host: AgentHost, network: Network) -> Chain:
    chain = Chain()
    _add_network(host, chain, network, "", ())
    return chain


def _add_network(
    host: AgentHost, chain: Chain, network: Network, caller: str, bin_dirs: tuple[str, ...]
) -> None:
    for index, plugin in enumerate(network.plugins):
        call = Call(plugin, network, index == 0, caller, bin_dirs)
        chain.calls.append(call)
        if plugin.type in MULTUS_TYPES:
            if caller:
                chain.broken = ("ConfigLoop", f"{network.file}: Multus delegates to itself")
            elif delegate := _multus_delegate(host, chain, call):
                bin_dir = str(plugin.get("binDir") or "/opt/cni/bin")
                _add_network(host, chain, delegate, plugin.type, (bin_dir,))
            continue
        if plugin.type == "flannel":
            lease = None
            # A bad subnet file is ignored here, because a probe of its own reports it.
            with contextlib.suppress(Invalid, Unreadable):
                lease = parse_flannel_lease(host.text(flannel_subnet_file(plugin)) or "")
            config = _flannel_delegate(plugin, lease, host.conventions().flannel_delegate)
            call = Call(config, network, index == 0, plugin.type, bin_dirs)
            chain.calls.append(call)
        if index == 0:
            chain.main = call


def _multus_delegate(host: AgentHost, chain: Chain, call: Call) -> Network | None:
    """Loads Multus's primary network. Returns None if only the API server or Multus's pod can resolve it."""
    source, named, delegates = (
        call.network.file,
        call.plugin.get("clusterNetwork"),
        call.plugin.get("delegates"),
    )
    try:
        if isinstance(named, str) and named:
            if path := _on_the_host(host, call, named):
                source = path
                return conflist.load(host, source, (1, 2))
        elif isinstance(delegates, list) and delegates:
            return conflist.inline(delegates[0], source)
        elif call.plugin.type == "multus":
            raise Invalid("it has neither delegates nor clusterNetwork")
    except Invalid as error:
        chain.broken = ("DelegateInvalid", f"Multus cannot load its primary network from {source}: {error}")
    except Unreadable as error:
        if error.reason != NOT_MOUNTED:
            raise
    return None


def _on_the_host(host: AgentHost, call: Call, named: str) -> str:
    """Returns the host's path for a clusterNetwork that names a file, or "" if the path cannot be told."""
    if not (posixpath.isabs(named) and named.endswith(conflist.EXTENSIONS)):
        return ""
    if not named.startswith("/host/"):
        # Multus's thin plugin runs on the host, so its path is the host's. Multus's daemon may have the path
        # only in its own container.
        return named if call.plugin.type == "multus" or host.stat(named) else ""
    # Multus's daemon mounts the runtime's config directory at /host/etc/cni/net.d, even where the host keeps
    # that directory elsewhere, as k3s does.
    plain = named.removeprefix("/host")
    beside = posixpath.join(posixpath.dirname(call.network.file), posixpath.basename(named))
    if beside == plain or host.stat(beside):
        return beside
    return plain if host.stat(plain) else ""


@dataclass(frozen=True)
class FlannelLease:
    """flanneld writes the node's ranges and MTU to a subnet file, which the flannel plugin reads."""

    subnets: tuple[str, ...]
    mtu: int


def flannel_subnet_file(plugin: Plugin) -> str:
    return str(plugin.get("subnetFile") or "/run/flannel/subnet.env")


def parse_flannel_lease(text: str) -> FlannelLease:
    values: dict[str, str] = {}
    for line in text.split("\n"):
        key, _, value = line.removesuffix("\r").partition("=")
        if key in _FLANNEL_RANGE_KEYS:
            for part in value.split(",") if key.endswith("NETWORK") else [value]:
                values[key] = str(cidr(key, part))
        elif key == "FLANNEL_MTU" and not (re.fullmatch("[0-9]{1,10}", value) and int(value) < 2**32):
            raise Invalid(f"{key} is not a number")
        else:
            values[key] = value
    for keys in _FLANNEL_REQUIRED_KEYS:
        if values.keys().isdisjoint(keys):
            mark = " (it starts with a byte order mark)" if text.startswith("\ufeff") else ""
            raise Invalid(f"it has no {keys[0]}{mark}")
    return FlannelLease(
        tuple(values[key] for key in _FLANNEL_RANGE_KEYS[2:] if key in values), int(values["FLANNEL_MTU"])
    )


def _flannel_delegate(plugin: Plugin, lease: FlannelLease | None, usual_type: str) -> Plugin:
    """Returns the config that the flannel plugin passes to its delegate, which is usually bridge.

    Until flanneld has written its subnet file, the config has no ranges, but still names the binaries needed.
    """
    given, ipam = (
        value if isinstance(value, dict) else {} for value in (plugin.get("delegate"), plugin.get("ipam"))
    )
    config: dict[str, Any] = {"type": usual_type} | given
    if config["type"] == "bridge":
        config.setdefault("isGateway", True)
    config["ipam"] = {"type": "host-local"} | ipam
    if lease:
        config.setdefault("mtu", lease.mtu)
        config["ipam"]["ranges"] = [[{"subnet": subnet}] for subnet in lease.subnets]
    return Plugin(config)
