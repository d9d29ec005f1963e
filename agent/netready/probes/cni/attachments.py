"""Could a pod be given the secondary network that a NetworkAttachmentDefinition describes?"""

from collections.abc import Callable

from netready.cni import conflist, gojson
from netready.cni.chain import Call
from netready.cni.gojson import Invalid
from netready.host.facts import Pace
from netready.model import Attachment, Grade, Reason, Result, passed, skipped, with_remedy
from netready.probes import remedies
from netready.probes.cni import binaries, config
from netready.probes.cni.bridge import MTU_TOO_LARGE, not_a_bridge
from netready.probes.context import Context, Done
from netready.probes.daemons import sockets
from netready.probes.daemons.sockets import SocketProbe
from netready.probes.node import links
from netready.probes.node.links import LINK_MISSING, LinkProbe
from netready.probes.routing.routes import ELSEWHERE
from netready.profiles.settings import NetworkSettings
from netready.util.commands import filled, joined, with_kubectl
from netready.util.text import listed

_ATTACHMENT_PACE = Pace(5, 600, 60)
_HAS_MASTER = ("macvlan", "ipvlan", "vlan")

NO_VIRTUAL_FUNCTIONS = Reason(
    "NoVirtualFunctions",
    "The node offers no usable SR-IOV function.",
    "Look at the SR-IOV operator's and the device plugin's pods on this node.",
)
BRIDGE_ISOLATED = Reason(
    "BridgeIsolated",
    "Warning: the bridge has no uplink, so its pods reach only each other.",
    "Add the network's link to {link:the bridge}.",
)
ATTACHMENT_UNAVAILABLE = Reason(
    "AttachmentUnavailable",
    "Unknown: the NetworkAttachmentDefinition is absent or cannot be read.",
    "Create it, correct `attachment`, or give the network probes of its own.",
)


def _on_attachment(verb: str, network: NetworkSettings) -> str:
    namespace, _, name = str(network.attachment).partition("/")
    return with_kubectl("kubectl {} network-attachment-definitions -n {} {}", verb, namespace, name)


def _attachment(context: Context, network: NetworkSettings) -> Attachment:
    found = context.host.attachment(str(network.attachment), _ATTACHMENT_PACE) if context.node else None
    # A missing or empty NetworkAttachmentDefinition gives Unknown and not a failure. It is not this node's
    # fault, and a failure would hit every node at once.
    if not found or found.error or not found.config.strip():
        cause = (found and found.error) or "it has no spec.config"
        reason = ATTACHMENT_UNAVAILABLE.then(_on_attachment("get", network))
        raise Done(reason.unknown(f"cannot use the attachment {network.attachment}: {cause}"))
    return found


def _calls(context: Context, network: NetworkSettings) -> list[Call]:
    loaded = conflist.inline(gojson.decode(_attachment(context, network).config), str(network.attachment))
    return [Call(plugin, loaded, index == 0, "multus") for index, plugin in enumerate(loaded.plugins)]


def _valid(context: Context, network: NetworkSettings) -> Result:
    try:
        for call in _calls(context, network):
            config.check_call(call, ())
    except Invalid as error:
        return ATTACHMENT_UNAVAILABLE.with_remedy(
            "Correct its spec.config.", _on_attachment("edit", network)
        ).unknown(f"no pod can use the attachment {network.attachment}: {error}")
    return passed(f"the attachment {network.attachment} is valid")


def _binaries(context: Context, network: NetworkSettings) -> Result:
    return binaries.judge_needs(
        context, [need for call in _calls(context, network) for need in binaries.needs_of(context, call)]
    )


def _master(context: Context, network: NetworkSettings) -> Result:
    plugin = _calls(context, network)[0].plugin
    if plugin.type == "bridge":
        return _bridge(context, plugin)
    if plugin.type not in _HAS_MASTER or plugin.get("linkInContainer"):
        return skipped(f"{plugin.type} does not attach pods to a link of the host")
    default = [hop.link for family in (4, 6) for hop in context.host.route(ELSEWHERE[family]).hops]
    name = str(plugin.get("master") or next(iter(default), ""))
    if not name:
        return LINK_MISSING.with_remedy(
            "Set master in the attachment.", _on_attachment("edit", network)
        ).failed(
            "the config names no master, and there is no default route to take one from", plugin=plugin.type
        )
    result = _link(context, name)
    if result.grade is Grade.FAIL:
        return result
    # ipvlan takes its master's MTU whatever the config says, so a larger MTU only warns there.
    return _mtu(context, name, plugin.get("mtu"), plugin.type != "ipvlan") or result


def _link(context: Context, name: str) -> Result:
    result = links.link(context, LinkProbe(name=name.replace("${", "$${")))
    remedy = filled("Create {} and set it up, in the host's network configuration.", name)
    if result.reason == "LinkDown":
        remedy = joined("Set it up, in the host's network configuration too.", remedies.set_link(name, "up"))
    return with_remedy(result, remedy) if result.reason in ("LinkMissing", "LinkDown") else result


def _mtu(context: Context, name: str, wanted: object, refused: bool) -> Result | None:
    link = context.host.link(name)
    if link and isinstance(wanted, int) and wanted > link.mtu:
        message = f"the network has MTU {wanted}, but {name} has {link.mtu}"
        reason = MTU_TOO_LARGE.with_remedy(
            filled(
                "Either lower the attachment's MTU to {}, or raise the MTU of {} to {}. Raise it only if the "
                "link's network carries packets of that size. This command raises it.",
                link.mtu,
                name,
                wanted,
            ),
            remedies.set_link(name, "mtu", wanted),
        )
        return (reason.failed if refused else reason.warned)(message, link=name, mtu=link.mtu)
    return None


def _bridge(context: Context, plugin: conflist.Plugin) -> Result:
    """Checks the uplink of a secondary network's bridge.

    The bridge plugin creates the bridge and sets it up for the next pod, but never attaches an uplink.
    """
    name, mtu = str(plugin.get("bridge") or "cni0"), plugin.get("mtu")
    link = context.host.link(name)
    if link and link.kind != "bridge":
        return not_a_bridge(link)
    uplinks = context.host.bridge_uplinks(name)
    if not uplinks:
        if plugin.get("isGateway") or plugin.get("isDefaultGateway"):
            return passed(f"{name} needs no uplink")
        return BRIDGE_ISOLATED.about(link=name).warned(
            f"{name} has no uplink, so its pods reach only each other"
        )
    results = {uplink: _link(context, uplink) for uplink in uplinks}
    for uplink, result in results.items():
        if result.grade is Grade.PASS:
            return _mtu(context, uplink, mtu, refused=False) or passed(f"{name} has the uplink {uplink}")
    return results[uplinks[0]]


def _dhcp(context: Context, network: NetworkSettings) -> Result:
    plugin = _calls(context, network)[0].plugin
    if plugin.ipam_type != "dhcp":
        return skipped("addresses do not come from DHCP")
    path = str(plugin.get("ipam", "daemonSocketPath") or "/run/cni/dhcp.sock")
    result = sockets.socket(context, SocketProbe(path=path.replace("${", "$${")))
    remedy = filled("Start `dhcp daemon`, of the CNI plugins, on this node, at {}.", path)
    return with_remedy(result, remedy) if result.remedy else result


def _functions(context: Context, network: NetworkSettings) -> Result:
    resource = network.resource or _attachment(context, network).resource
    reason = NO_VIRTUAL_FUNCTIONS.then(remedies.pods_here(context))
    if resource and resource not in context.node.resources:
        return reason.failed(f"the Node offers no {resource}", resources=list(context.node.resources))
    if _calls(context, network)[0].plugin.type not in ("sriov", "ib-sriov"):
        return (
            passed(f"the Node offers {resource}") if resource else skipped("the network does not use SR-IOV")
        )
    # The kernel is asked for SR-IOV virtual functions too, because after a reboot the Node may still list the
    # resources that the device plugin offered before.
    bound = context.host.virtual_functions()
    if any(bound.values()):
        return passed(f"{listed(name for name, count in bound.items() if count)} has virtual functions")
    if resource and not bound:
        # A virtual machine sees no SR-IOV physical function, so the Node's resources are the only evidence.
        return passed(f"the Node offers {resource}")
    return reason.failed("no link has a virtual function with a driver", links=list(bound))


CHECKS: dict[str, Callable[[Context, NetworkSettings], Result]] = {
    "attachment": _valid,
    "binaries": _binaries,
    "master": _master,
    "dhcp": _dhcp,
    "functions": _functions,
}
