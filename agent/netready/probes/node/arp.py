"""Will the node answer when a new pod asks for its gateway's MAC?"""

from netready.model import Reason, Result, passed, skipped
from netready.probes import cures
from netready.probes.context import Context
from netready.probes.cures import dotted

# Values of arp_ignore (net/ipv4/arp.c).
_SAME_SUBNET_ONLY, _NEVER = 2, 8

GATEWAY_SILENT = Reason(
    "GatewaySilent",
    "The node's ARP settings keep it from answering for the pods' gateway.",
    "Set arp_ignore to 0, and look in sysctl.d for what changed it.",
)


def gateway_arp(context: Context) -> Result:
    """The node answers ARP for the pods' gateway."""
    if context.main and not context.cni.routed_by_reference_plugin:
        return skipped("how pods find their gateway is not known")
    bridge = context.host.link(context.cni.bridge) if context.cni.bridge else None
    if bridge and not bridge.arp:
        reason = GATEWAY_SILENT.with_remedy("Turn ARP on.", cures.set_link(bridge.name, "arp", "on"))
        return reason.failed(
            f"ARP is off on {bridge.name}, the pods' gateway", subject=[bridge.name], link=bridge.name
        )
    # The link that the next ADD makes takes the default. The larger of the two values counts.
    paths = [f"net/ipv4/conf/{link}/arp_ignore" for link in ("all", bridge.name if bridge else "default")]
    values = {path: int(context.host.sysctl(path) or 0) for path in paths}
    # ptp gives the gateway a /32, so no pod is in its subnet.
    silencing = (_NEVER,) if context.cni.bridge else (_SAME_SUBNET_ONLY, _NEVER)
    if (value := max(values.values())) not in silencing:
        return passed("the node answers for the pods' gateway")
    culprits = [path for path in paths if values[path] in silencing]
    message = (
        f"{dotted(max(paths, key=values.__getitem__))} is {value}, so pods get no answer from their gateway"
    )
    reason = GATEWAY_SILENT.then(cures.set_sysctls(0, *culprits))
    return reason.failed(message, subject=[*culprits, value], sysctls=list(map(dotted, culprits)))


BUILTINS = {"gateway-arp": gateway_arp}
