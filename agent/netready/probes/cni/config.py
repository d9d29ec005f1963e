"""Checks that the container runtime has a CNI config, selects the intended one, and can use its values."""

import posixpath
import re
from ipaddress import ip_network
from typing import Any

from netready.cni import conflist, gojson, hostlocal
from netready.cni.chain import MULTUS_TYPES, Call, follow
from netready.cni.gojson import Invalid
from netready.cni.runtime import CONTAINERD
from netready.cni.setup import uses_host_local
from netready.host.facts import READ_HUNG, Unreadable
from netready.host.memory import Subject
from netready.model import Json, Reason, Result, passed, read_pod_log, restart_pod
from netready.probes import remedies
from netready.probes.cni import binaries, visibility
from netready.probes.context import Context
from netready.util.text import listed

CONFIG_MISSING = Reason(
    "ConfigMissing",
    "There is no CNI config in the directory that the container runtime reads.",
    (
        "If the runtime does not look in {directory:that directory}, set cni.confDir.",
        read_pod_log("Otherwise install a CNI, or see why {pod} has written no config, and read its log."),
    ),
)
CONFIG_REMOVED = Reason(
    "ConfigRemoved",
    "The CNI config has disappeared from a directory in which the agent has seen it before.",
    CONFIG_MISSING.advice,
)
CONFIG_INVALID = Reason(
    "ConfigInvalid",
    "The container runtime cannot load the CNI config file that it selects.",
    restart_pod("Repair or remove {file:the file}. To have it written again, restart {pod}."),
)
CONFIG_SKIPPED = Reason(
    "ConfigSkipped",
    "Warning: CRI-O skips an invalid CNI config file, and uses a later one.",
    CONFIG_INVALID.advice,
    only_a_risk=True,
)
CONFIG_STRAY = Reason(
    "ConfigStray",
    "The runtime selects a CNI config that does not use the node's pod CIDR, because its name sorts before "
    "the right one. It is usually a leftover.",
    "Set {file:that file} aside, and re-create the pods it served.",
)
PLUGIN_NOT_CHAINED = Reason(
    "PluginNotChained",
    "A plugin in cni.requirePlugins is not in the config.",
    "Restart the pod that installs {plugin:that plugin} on this node.",
)
MULTUS_DISPLACED = Reason(
    "MultusDisplaced",
    "Warning: Cilium has renamed Multus's config.",
    "Set cni.exclusive=false in Cilium's chart, then restart Multus.",
    only_a_risk=True,
)


# cni/setup.py says by a reason code why the runtime refuses a CNI config file. This maps each code to its
# Reason.
_REJECTIONS = {
    reason.code: reason
    for reason in (
        CONFIG_INVALID,
        binaries.BINARY_MISSING,
        binaries.BINARY_NOT_RUNNABLE,
        binaries.VERSION_UNSUPPORTED,
    )
}

_NETWORK_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_.\-]*")
# These CNI plugins give a pod no interface, and fail unless an earlier plugin in the list has made one.
_ONLY_CHAINED = ("portmap", "bandwidth", "firewall", "tuning", "sbr", "vrf", "egress-cni")
# These CNI plugins give a pod no interface, but can run first, so a later plugin may still make one.
_CONTENT_ALONE = ("loopback", "istio-cni", "linkerd-cni", "kuma-cni", "consul-cni")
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
    "The CNI config loads, but it has a value for which the plugin refuses every pod.",
    (
        "Correct the value in {file:the config}, and where the CNI's installer takes it from.",
        restart_pod("Then restart {pod}."),
    ),
)
CONFIG_LOOP = Reason(
    "ConfigLoop",
    "Multus's config names Multus itself as the primary network, so no pod can start.",
    "Set Multus's config aside, and restart its pod once the primary CNI has written its own.",
)
DELEGATE_INVALID = Reason("DelegateInvalid", "Multus cannot load its primary network.", CONFIG_LOOP.advice)


def selected(context: Context) -> Result:
    """The container runtime finds a CNI config, and can load it."""
    result = _selected(context)
    of_a_binary = result.reason in (binaries.BINARY_MISSING.code, binaries.BINARY_NOT_RUNNABLE.code)
    cni = context.settings.cni
    return visibility.unless_guessed(context, result, cni.bin_dirs if of_a_binary else cni.conf_dir)


def _selected(context: Context) -> Result:
    with visibility.required(context, "config"):
        runtime, selection = context.runtime, context.cni.selection
    if selection.network or selection.rejected:
        context.remember_visible(Subject.CONFIG_DIR, runtime.conf_dir)
    if selection.rejected:
        rejection = selection.rejected[0]
        cause = _REJECTIONS[rejection.reason]
        reason = cause.about(file=rejection.file, directory=":".join(runtime.bin_dirs))
        if selection.network or selection.shadowed:
            words = "If that config is a leftover, set it aside."
            reason = reason.then(words, remedies.set_aside(rejection.file))
        evidence: Json = {"file": rejection.file, "cause": rejection.cause, "runtime": runtime.name}
        if selection.network:
            message = f"{runtime.name} passes over {rejection.file}: {rejection.cause}"
            return CONFIG_SKIPPED.with_remedy(*reason.pieces).warned(message, **evidence)
        if cause is binaries.BINARY_MISSING and binaries.may_be_elsewhere(context):
            return visibility.cannot_see(context, "plugins", rejection.cause)
        message = f"{runtime.name} cannot use {rejection.file}: {rejection.cause}"
        if runtime.name == CONTAINERD and selection.shadowed:
            message += f"; it does not fall back on {posixpath.basename(selection.shadowed[0])}"
        return reason.failed(message, **evidence)
    if selection.network:
        return passed(f"{runtime.name} uses {selection.network.file}", shadowed=list(selection.shadowed))
    return _missing(context)


def _missing(context: Context) -> Result:
    directory, node = context.runtime.conf_dir, context.host.node()
    reason = CONFIG_MISSING
    if context.host.confined() and context.settings.cni.conf_dir == "auto":
        if context.is_visible(Subject.CONFIG_DIR, directory):
            reason = CONFIG_REMOVED
        elif node and node.ready:
            # The node is Ready, so its runtime has a CNI config somewhere. The runtime may use another
            # directory, and this empty one may have been created by the agent's own hostPath mount.
            return visibility.cannot_see(context, "config", f"the node is Ready, yet {directory} holds none")
    wanted = f" for the network {context.runtime.default_network}" if context.runtime.default_network else ""
    others = list((context.host.listing(directory) or ())[:10])
    message = f"{directory} holds no .conf, .conflist or .json file{wanted}"
    return reason.about(directory=directory).failed(
        message, subject=[directory, context.runtime.default_network], directory=directory, otherFiles=others
    )


def stray(context: Context) -> Result:
    """The selected config is not a stray one that hides the cluster's own."""
    main, ranges = context.main, context.cni.ranges()
    if main.caller or not ranges or not context.cni.selection.shadowed:
        return passed("no leftover CNI config is used in place of the cluster's own")
    cidrs = [ip_network(cidr, strict=False) for cidr in context.node.pod_cidrs]
    if not cidrs or any(ip_range.subnet.overlaps(cidr) for ip_range in ranges for cidr in cidrs):
        return passed("the CNI config in use does not conflict with the Node's pod CIDR")
    hidden = hidden_networks(context)
    if not hidden:
        return passed("the CNI config in use does not take the place of another CNI's config")
    file, subnets = main.network.file, listed(ip_range.subnet for ip_range in ranges)
    message = (
        f"{file} hides {posixpath.basename(hidden[0])}, and gives pods {subnets} instead of {listed(cidrs)}"
    )
    return (
        CONFIG_STRAY.about(file=file)
        .then(remedies.set_aside(file))
        .failed(message, subject=[file, hidden[0], subnets, *cidrs], file=file, hides=hidden)
    )


def hidden_networks(context: Context) -> list[str]:
    return [path for path in context.cni.selection.shadowed[:20] if _makes_a_network(context, path)]


def _makes_a_network(context: Context, path: str) -> bool:
    try:
        return conflist.load(context.host, path, context.runtime.libcni).plugins[0].type != "loopback"
    except Invalid:
        return False
    except Unreadable as error:
        if error.reason == READ_HUNG:
            raise
        return False


def required_plugins(context: Context) -> Result:
    """The selected config runs every plugin in the operator's `cni.requirePlugins`."""
    file, present = context.network.file, [call.plugin.type for call in context.cni.chain.calls]
    missing = [name for name in context.settings.cni.require_plugins if name not in present]
    if missing and context.main:
        reason = PLUGIN_NOT_CHAINED.about(plugin=missing[0]).then(remedies.restart_of(context, missing[0]))
        return reason.failed(f"{file} does not run {listed(missing)}", file=file, plugins=present)
    if set(MULTUS_TYPES).isdisjoint(present):
        for name in context.host.listing(context.runtime.conf_dir) or ():
            if name.startswith("00-multus.conf") and name.endswith(".cilium_bak"):
                return MULTUS_DISPLACED.then(remedies.restart_of(context, "multus")).warned(
                    f"Multus's config was renamed to {name}", file=name
                )
    return passed("the CNI config lists every required plugin")


def usable(context: Context) -> Result:
    """The selected config has no value or delegation for which a known plugin would refuse every pod."""
    network, chain, node = context.network, context.cni.chain, context.host.node()
    if chain.broken:
        code, message = chain.broken
        reason = CONFIG_LOOP if code == CONFIG_LOOP.code else DELEGATE_INVALID
        reason = reason.then(remedies.set_aside(network.file), remedies.restart_of(context, "multus"))
        return reason.failed(message, file=network.file)
    # When the runtime attaches a pod to several networks, each config must be valid, but only one has to
    # create an interface.
    extra = [call for other in context.cni.selection.extra for call in follow(context.host, other).calls]
    for call in chain.calls + extra:
        try:
            check_call(call, node.pod_cidrs if node else ())
            if call.primary and _leaves_no_interface(call) and not extra:
                raise Invalid("it comes first, but gives a pod no interface")
        except Invalid as error:
            file = call.network.file
            message = f"{file}: no pod can be added with {call.plugin.type}: {error}"
            return CONFIG_UNUSABLE.about(file=file).failed(message, file=file, plugin=call.plugin.type)
    return passed("the config's values are usable")


def _leaves_no_interface(first: Call) -> bool:
    """Whether a CNI config list that starts with the plugin `first` is known to give pods no interface."""
    if first.plugin.type not in _CONTENT_ALONE:
        return first.plugin.type in _ONLY_CHAINED
    return all(plugin.type in (*_ONLY_CHAINED, *_CONTENT_ALONE) for plugin in first.network.plugins[1:])


def check_call(call: Call, pod_cidrs: tuple[str, ...]) -> None:
    plugin, network = call.plugin, call.network
    # A network that Multus delegates to may have no name, because Multus then gives it one.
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


BUILTINS = {
    "config": selected,
    "stray-config": stray,
    "required-plugins": required_plugins,
    "config-values": usable,
}
