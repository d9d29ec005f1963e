"""Finds what every probe starts from: the runtime, the config that it selects, and the node's pod ranges."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from netready.cni import chain, hostlocal, runtime, selection
from netready.cni.chain import Call, Chain
from netready.cni.gojson import Invalid
from netready.cni.hostlocal import Range, RangeSet
from netready.cni.runtime import Runtime
from netready.cni.selection import Selection
from netready.host.facts import CniConfig, Unreadable
from netready.host.view import AgentHost
from netready.model import Family, family_of
from netready.profiles.settings import Settings
from netready.util.secrets import Secrets


@dataclass
class CniSetup:
    runtime: Runtime | None = None
    selection: Selection = field(default_factory=Selection)
    chain: Chain = field(default_factory=Chain)
    # If the config could not be read, this error says why.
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
        """Says whether bridge or ptp routes for the pods. We know exactly what those plugins set up."""
        return bool(self.bridge or (self.chain.main and self.chain.main.plugin.type == "ptp"))


def uses_host_local(call: Call) -> bool:
    """Says whether the plugin is known to run host-local. Others name it, but may not run it as written."""
    known = (*chain.INTERFACE_PLUGINS, "calico", "gke")
    return call.plugin.ipam_type == "host-local" and call.plugin.type in known


def read_setup(host: AgentHost, settings: Settings) -> CniSetup:
    setup, node = CniSetup(), host.node()
    try:
        setup.runtime = runtime.detect(host, settings.cni)
        setup.selection = selection.select(host, setup.runtime)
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
