"""The runtime loads the config, but could any ADD use its values?"""

import re
from typing import Any

from netready.cni import conflist, gojson, hostlocal
from netready.cni.chain import Call, follow
from netready.cni.gojson import Invalid
from netready.cni.setup import uses_host_local
from netready.model import Reason, Result, passed, restart_pod
from netready.probes import cures
from netready.probes.context import Context

_NETWORK_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_.\-]*")
_MAKE_NO_INTERFACE = ("portmap", "bandwidth", "firewall", "tuning", "sbr", "vrf", "loopback", "istio-cni")
_FLAGS = ("isGateway", "isDefaultGateway", "forceAddress", "ipMasq", "hairpinMode", "promiscMode")
_SHAPES: dict[str, dict[str, Any]] = {
    "bridge": {"bridge": str, "mtu": int, "vlan": int} | dict.fromkeys(_FLAGS, bool),
    "ptp": {"mtu": int, "ipMasq": bool},
    "macvlan": {"master": str, "mode": str, "mtu": int},
    "ipvlan": {"master": str, "mode": str, "mtu": int},
    "portmap": {"snat": bool},
    "flannel": {"subnetFile": str, "dataDir": str, "delegate": dict},
}


CONFIG_UNUSABLE = Reason(
    "ConfigUnusable",
    "The config loads, but no ADD can use its values.",
    (
        "Correct the value in {file:the config}, and where the CNI's installer takes it from.",
        restart_pod("Then restart {pod}."),
    ),
)
CONFIG_LOOP = Reason(
    "ConfigLoop",
    "Multus delegates to itself.",
    "Set Multus's config aside, and restart its pod once the primary CNI has written its own.",
)
DELEGATE_INVALID = Reason("DelegateInvalid", "Multus cannot load its primary network.", CONFIG_LOOP.advice)


def usable(context: Context) -> Result:
    """The selected config has no value or delegation for which a known plugin would refuse every pod."""
    network, chain, node = context.network, context.cni.chain, context.host.node()
    if chain.broken:
        code, message = chain.broken
        reason = CONFIG_LOOP if code == CONFIG_LOOP.code else DELEGATE_INVALID
        reason = reason.then(cures.set_aside(network.file), cures.restart_of(context, "multus"))
        return reason.failed(message, file=network.file)
    # With several networks to a pod, each must work, but only one need give it an interface.
    extra = [call for other in context.cni.selection.extra for call in follow(context.host, other).calls]
    for call in chain.calls + extra:
        try:
            check_call(call, node.pod_cidrs if node else ())
            alone = len(call.network.plugins) == 1 or call.plugin.type != "loopback"
            if call.primary and call.plugin.type in _MAKE_NO_INTERFACE and alone and not extra:
                raise Invalid("it comes first, but gives a pod no interface")
        except Invalid as error:
            file = call.network.file
            message = f"{file}: no pod can be added with {call.plugin.type}: {error}"
            return CONFIG_UNUSABLE.about(file=file).failed(message, file=file, plugin=call.plugin.type)
    return passed("the config's values are usable")


def check_call(call: Call, pod_cidrs: tuple[str, ...]) -> None:
    plugin, network = call.plugin, call.network
    # Multus names a delegate that has no name of its own.
    if not _NETWORK_NAME.fullmatch(network.name) and (network.name or not call.caller):
        raise Invalid(
            f"{network.name!r} is not a valid network name" if network.name else "the network has no name"
        )
    if conflist.parse_version(network.version) is None:
        raise Invalid(f"cniVersion {network.version!r} is not a version")
    gojson.check_types(plugin.config, _SHAPES.get(plugin.type, {}))
    if plugin.type == "bridge":
        _check_bridge(plugin)
    if plugin.type in ("bridge", "ptp") and not 68 <= (mtu := plugin.get("mtu") or 1500) <= 65535:
        raise Invalid(f"mtu {mtu} is not between 68 and 65535, as a veth link's must be")
    if plugin.type == "ptp" and not plugin.ipam_type:
        raise Invalid("it has no ipam")
    if plugin.type == "flannel":
        for key in {"name", "ipam"} & set(plugin.get("delegate") or ()):
            raise Invalid(f"delegate must not set {key}")
    if uses_host_local(call):
        hostlocal.range_sets(call, pod_cidrs)


def _check_bridge(plugin: conflist.Plugin) -> None:
    name = plugin.get("bridge") or "cni0"
    if len(name.encode(errors="replace")) > 15 or re.search(r"[\s/:]", name):
        raise Invalid(f"{name!r} cannot be a link's name")
    if plugin.get("hairpinMode") and plugin.get("promiscMode"):
        raise Invalid("hairpinMode and promiscMode exclude each other")
    if not 0 <= (plugin.get("vlan") or 0) <= 4094:
        raise Invalid("vlan must be between 0 and 4094")


BUILTINS = {"config-values": usable}
