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
            # The daemon's container mounts the host's directories under /host.
            source = named.removeprefix("/host") if named.startswith("/host/") else named
            certain = source != named or call.plugin.type == "multus"
            if (
                posixpath.isabs(source)
                and source.endswith(conflist.EXTENSIONS)
                and (certain or host.stat(source))
            ):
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
