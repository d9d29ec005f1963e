"""Finds what every probe starts from: the runtime, the config that it selects, and the node's pod ranges."""

import contextlib
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from netready.cni import chain, conflist, hostlocal, invoke, runtime
from netready.cni.chain import Call, Chain
from netready.cni.conflist import Network
from netready.cni.gojson import Invalid
from netready.cni.hostlocal import Range, RangeSet
from netready.cni.runtime import CONTAINERD, CRIO, Runtime
from netready.host.facts import NOT_MOUNTED, CniConfig, Pending, Unreadable
from netready.host.view import AgentHost
from netready.model import Family, family_of
from netready.profiles.settings import Settings
from netready.util.secrets import Secrets


@dataclass(frozen=True)
class Rejection:
    file: str
    reason: str
    cause: str


@dataclass(frozen=True)
class Selection:
    network: Network | None = None
    # With max_conf_num above 1, containerd also attaches every pod to these networks.
    extra: tuple[Network, ...] = ()
    rejected: tuple[Rejection, ...] = ()
    shadowed: tuple[str, ...] = ()


@dataclass
class CniSetup:
    runtime: Runtime | None = None
    selection: Selection = field(default_factory=Selection)
    chain: Chain = field(default_factory=Chain)
    # If the agent could not read the CNI config or the runtime's config, `unreadable` holds the error.
    unreadable: Unreadable | None = None
    range_sets: tuple[RangeSet, ...] = ()
    families: tuple[Family, ...] = (4,)

    def ranges(self, family: Family | None = None) -> list[Range]:
        return [
            pool for ranges in self.range_sets for pool in ranges if family in (None, pool.subnet.version)
        ]

    @property
    def for_vendors(self) -> CniConfig | None:
        if not (network := self.selection.network):
            return None
        # Go matches the key "type" in upper or lower case, so vendors get it under its usual spelling too.
        plugins = tuple(call.plugin.config | {"type": call.plugin.type} for call in self.chain.calls)
        return CniConfig(network.file, network.name, network.version, plugins)

    @cached_property
    def secrets(self) -> Secrets:
        """Collects the secrets in the config, which a plugin's error or a probe's message may repeat."""
        found = Secrets()
        for call in self.chain.calls:
            found.note_config(call.plugin.config)
        return found

    @cached_property
    def bridge(self) -> str | None:
        """Names the bridge that is the pods' gateway, if they have such a bridge."""
        main = self.chain.main
        if main and main.plugin.type == "bridge" and not main.plugin.get("vlan"):
            is_gateway = main.plugin.get("isGateway") or main.plugin.get("isDefaultGateway")
            return str(main.plugin.get("bridge") or "cni0") if is_gateway else None
        return None

    @property
    def routed_by_reference_plugin(self) -> bool:
        """Says whether the bridge or ptp plugin, whose routes are known exactly, sets up the pods."""
        return bool(self.bridge or (self.chain.main and self.chain.main.plugin.type == "ptp"))


def uses_host_local(call: Call) -> bool:
    """Says whether the plugin is known to run host-local for its addresses.

    An unknown plugin may name host-local in its config, and yet run it with other settings.
    """
    known = (*chain.INTERFACE_PLUGINS, "calico", "gke")
    return call.plugin.ipam_type == "host-local" and call.plugin.type in known


def read_setup(host: AgentHost, settings: Settings) -> CniSetup:
    setup, node = CniSetup(), host.node()
    try:
        setup.runtime = runtime.detect(host, settings.cni)
        setup.selection = select(host, setup.runtime)
        if setup.selection.network:
            setup.chain = chain.follow(host, setup.selection.network)
    except Unreadable as error:
        setup.unreadable = error.with_traceback(None)
    pod_cidrs = node.pod_cidrs if node else ()
    if setup.chain.main and uses_host_local(setup.chain.main):
        # A bad range is ignored here, because the probe of the config's values reports it.
        with contextlib.suppress(Invalid):
            setup.range_sets = hostlocal.range_sets(setup.chain.main, pod_cidrs) or ()
    setup.families = (
        _families(str(pool.subnet) for pool in setup.ranges())
        or _families(pod_cidrs)
        or _families(node.addresses[:1] if node else ())
        or (4,)
    )
    return setup


def _families(addresses: Iterable[str]) -> tuple[Family, ...]:
    return tuple(dict.fromkeys(map(family_of, addresses)))


def select(host: AgentHost, runtime: Runtime) -> Selection:
    """Picks the config file that the runtime would use."""
    files = conflist.config_files(host, runtime.conf_dir)
    return (_first_files if runtime.name == CONTAINERD else _first_valid)(host, runtime, files)


def _first_files(host: AgentHost, runtime: Runtime, files: list[str]) -> Selection:
    """Takes the first max_conf_num config files, as containerd does. One bad file fails them all."""
    count = runtime.max_files if runtime.max_files > 0 else len(files)
    networks = []
    for path in files[:count]:
        try:
            networks.append(conflist.load(host, path, runtime.libcni))
        except Invalid as error:
            others = tuple(other for other in files if other != path)
            return Selection(rejected=(Rejection(path, "ConfigInvalid", str(error)),), shadowed=others)
    return Selection(networks[0] if networks else None, tuple(networks[1:]), (), tuple(files[count:]))


def _first_valid(host: AgentHost, runtime: Runtime, files: list[str]) -> Selection:
    """Selects the first config file that is valid and whose plugins can run, as CRI-O and cri-dockerd do."""
    rejected = []
    for index, path in enumerate(files):
        try:
            network = conflist.load(host, path, runtime.libcni)
        except Invalid as error:
            rejected.append(Rejection(path, "ConfigInvalid", str(error)))
            continue
        if runtime.name == CRIO and not network.name:
            network = replace(network, name=posixpath.basename(path))
        if runtime.default_network and network.name != runtime.default_network:
            continue
        if rejection := _check_plugins(host, runtime, network):
            rejected.append(rejection)
            continue
        return Selection(network, (), tuple(rejected), tuple(files[index + 1 :]))
    return Selection(rejected=tuple(rejected))


def _check_plugins(host: AgentHost, runtime: Runtime, network: Network) -> Rejection | None:
    """Says why the runtime would reject a network for its plugins, or returns None.

    A plugin that the agent cannot see or run is no reason for that, because the runtime may still run it.
    """
    for plugin in network.plugins:
        try:
            found = invoke.find(host, plugin.type, runtime.bin_dirs, runtime.bin_dirs_guessed)
            if found is None:
                cause = f"the plugin {plugin.type} is not in {', '.join(runtime.bin_dirs)}"
                return Rejection(network.file, "BinaryMissing", cause)
            if cause := invoke.why_not_runnable(host, *found):
                return Rejection(network.file, "BinaryNotRunnable", f"{found[0]} {cause}")
            answer = invoke.ask_version(host, *found)
            if cause := invoke.why_not_started(host, found[0], answer):
                return Rejection(network.file, "BinaryNotRunnable", f"{found[0]} {cause}")
            versions = invoke.supported_versions(answer)
        except Pending:
            continue
        except Unreadable as error:
            if error.reason not in (NOT_MOUNTED, invoke.NO_ANSWER):
                raise
            continue
        if versions and (network.version or "0.1.0") not in versions:
            cause = f"{found[0]} does not support cniVersion {network.version or '0.1.0'}"
            return Rejection(network.file, "VersionUnsupported", cause)
    return None
