"""Follows a network through Multus and flannel to every plugin that an ADD would run."""

import contextlib
import posixpath
from dataclasses import dataclass, field

from netready.cni import conflist, flannel
from netready.cni.conflist import Network, Plugin
from netready.cni.gojson import Invalid
from netready.host.facts import NOT_MOUNTED, Unreadable
from netready.host.view import Host

MULTUS_TYPES = ("multus", "multus-shim")
# The reference plugins that make a pod's interface. Each runs its IPAM as a binary.
INTERFACE_PLUGINS = ("bridge", "ptp", "macvlan", "ipvlan", "vlan", "host-device", "tap", "dummy", "sriov")


@dataclass(frozen=True)
class Call:
    plugin: Plugin
    network: Network
    # Whether it comes first in its list, and so makes the interface.
    primary: bool
    # The type of the plugin that runs it; empty if the runtime does.
    caller: str = ""
    extra_bin_dirs: tuple[str, ...] = ()


@dataclass
class Chain:
    calls: list[Call] = field(default_factory=list)
    # The plugin that, at the end of all delegation, makes the pod's interface. None if not known.
    main: Call | None = None
    # A fault in the delegation: its reason and message.
    broken: tuple[str, str] | None = None


def follow(host: Host, network: Network) -> Chain:
    chain = Chain()
    _add_network(host, chain, network, "", ())
    return chain


def _add_network(host: Host, chain: Chain, network: Network, caller: str, bin_dirs: tuple[str, ...]) -> None:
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
            # The probe of the subnet file says what is wrong with it.
            with contextlib.suppress(Invalid, Unreadable):
                lease = flannel.parse_lease(host.text(flannel.subnet_file(plugin)) or "")
            call = Call(flannel.delegate(plugin, lease), network, index == 0, plugin.type, bin_dirs)
            chain.calls.append(call)
        if index == 0:
            chain.main = call


def _multus_delegate(host: Host, chain: Chain, call: Call) -> Network | None:
    """None where it is named in a way that only the API server or Multus's own container can resolve."""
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


def _on_the_host(host: Host, call: Call, named: str) -> str:
    """The host's path for a clusterNetwork that names a file. Empty if that cannot be told."""
    if not (posixpath.isabs(named) and named.endswith(conflist.EXTENSIONS)):
        return ""
    if not named.startswith("/host/"):
        # The thin plugin runs on the host. The daemon may have that path in its container alone.
        return named if call.plugin.type == "multus" or host.stat(named) else ""
    # The daemon mounts the runtime's config directory under /host, as /etc/cni/net.d even where, as on
    # k3s, the host has it elsewhere.
    plain = named.removeprefix("/host")
    beside = posixpath.join(posixpath.dirname(call.network.file), posixpath.basename(named))
    if beside == plain or host.stat(beside):
        return beside
    return plain if host.stat(plain) else ""
