"""Does the runtime have a config, and is it the one that was meant?"""

import posixpath
from ipaddress import ip_network

from netready.cni import conflist
from netready.cni.chain import MULTUS_TYPES
from netready.cni.gojson import Invalid
from netready.cni.runtime import CONTAINERD
from netready.host.facts import Unreadable
from netready.model import Result, failed, passed, skipped, warned
from netready.names import Condition
from netready.probes.context import Context
from netready.text import listed

_FIXES = {
    "ConfigInvalid": (
        "Repair or remove the file. Restarting the CNI's pod on this node often writes it again."
    ),
    "BinaryMissing": "Install the plugin, or restart the CNI's pod on this node if it brings its own.",
    "BinaryNotRunnable": "Install the plugin again.",
    "VersionUnsupported": "Upgrade the plugins, or lower cniVersion in the config.",
}


def selected(context: Context) -> Result:
    runtime, selection = context.runtime, context.site.selection
    if selection.network or selection.rejected:
        context.host.remember(runtime.conf_dir)
    for rejection in selection.rejected[:1]:
        evidence = {"file": rejection.file, "cause": rejection.cause, "runtime": runtime.name}
        if selection.network:
            message = f"{runtime.name} passes over {rejection.file}: {rejection.cause}"
            return warned("ConfigSkipped", message, _FIXES[rejection.reason], **evidence)
        message = f"{runtime.name} cannot use {rejection.file}: {rejection.cause}"
        if runtime.name == CONTAINERD and selection.shadowed:
            message += f"; it does not fall back on {posixpath.basename(selection.shadowed[0])}"
        return failed(rejection.reason, message, _FIXES[rejection.reason], **evidence)
    if selection.network:
        return passed(f"{runtime.name} uses {selection.network.file}", shadowed=list(selection.shadowed))
    return _missing(context)


def _missing(context: Context) -> Result:
    directory, node = context.runtime.conf_dir, context.host.node()
    reason = "ConfigMissing"
    if context.host.confined() and context.settings.cni.conf_dir == "auto":
        if context.believes(directory, Condition.CNI_CONFIG, "ConfigRemoved"):
            reason = "ConfigRemoved"
        elif node and node.ready:
            # The mount itself may have made this directory, while the real one is elsewhere.
            message = (
                f"the node is Ready, so its CNI config is not in {directory} "
                "but in a directory that is not mounted"
            )
            return skipped(message, "NotMounted")
    wanted = f" for the network {context.runtime.default_network}" if context.runtime.default_network else ""
    remedy = (
        "Install a CNI, or see why its pod on this node has not written a config. "
        "If it is elsewhere, set cni.confDir."
    )
    others = list((context.host.listing(directory) or ())[:10])
    message = f"{directory} holds no .conf, .conflist or .json file{wanted}"
    return failed(reason, message, remedy, directory=directory, otherFiles=others)


def stray(context: Context) -> Result:
    main, ranges = context.main, context.site.ranges()
    if main.caller or not ranges or not context.site.selection.shadowed:
        return passed("the selected config is not a stray one")
    cidrs = [ip_network(cidr, strict=False) for cidr in context.node.pod_cidrs]
    if not cidrs or any(one.subnet.overlaps(cidr) for one in ranges for cidr in cidrs):
        return passed("the selected config fits the Node")
    hidden = [path for path in context.site.selection.shadowed[:20] if _makes_a_network(context, path)]
    if not hidden:
        return passed("the selected config hides no other")
    file, subnets = main.network.file, listed(one.subnet for one in ranges)
    message = (
        f"{file} hides {posixpath.basename(hidden[0])}, and gives pods {subnets} instead of {listed(cidrs)}"
    )
    return failed(
        "ConfigStray", message, f"Remove {file}, and re-create the pods it served.", file=file, hides=hidden
    )


def _makes_a_network(context: Context, path: str) -> bool:
    try:
        return conflist.load(context.host, path, context.runtime.libcni).plugins[0].type != "loopback"
    except (Invalid, Unreadable):
        return False


def required_plugins(context: Context) -> Result:
    file, present = context.network.file, [call.plugin.type for call in context.site.chain.calls]
    missing = [name for name in context.settings.cni.require_plugins if name not in present]
    if missing and context.main:
        remedy = f"Restart the pod that installs {missing[0]} on this node."
        return failed(
            "PluginNotChained", f"{file} does not run {listed(missing)}", remedy, file=file, plugins=present
        )
    if set(MULTUS_TYPES).isdisjoint(present):
        for name in context.host.listing(context.runtime.conf_dir) or ():
            if name.startswith("00-multus.conf") and name.endswith(".cilium_bak"):
                remedy = "Set cni.exclusive=false in Cilium's chart, then restart Multus."
                return warned("MultusDisplaced", f"Multus's config was renamed to {name}", remedy, file=name)
    return passed("every required plugin is in the chain")
