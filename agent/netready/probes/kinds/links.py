"""Is a link there, up, and holding the right address?"""

from ipaddress import ip_address, ip_network

from netready.host.facts import Link
from netready.model import Result, failed, family_of, passed
from netready.probes.context import Context, Done
from netready.profile.kinds import AddressProbe, LinkProbe

RESTART_CNI = "Restart the CNI's pod on this node, which sets it up again."


def existing(context: Context, name: str) -> Link:
    found = context.host.link(name)
    if found is None:
        raise Done(failed("LinkMissing", f"the link {name} does not exist", RESTART_CNI, link=name))
    return found


def link(context: Context, probe: LinkProbe) -> Result:
    name = context.expand(probe.name)
    found = existing(context, name)
    seen = {"link": name, "up": found.up, "carrier": found.carrier, "mtu": found.mtu, "mac": found.mac}
    if not found.up:
        remedy = (
            f"Find what set {name} down, often a network manager or another link on its port. {RESTART_CNI}"
        )
        return failed("LinkDown", f"the link {name} is down", remedy, **seen)
    if probe.carrier and not found.carrier:
        return failed(
            "NoCarrier", f"the link {name} has no carrier", "Check its cable, port or peer.", **seen
        )
    if probe.kind and found.kind != probe.kind:
        message = f"the link {name} is {found.kind or 'a device'}, not {probe.kind}"
        return failed("LinkKindWrong", message, f"Delete {name}. {RESTART_CNI}", **seen)
    if probe.min_mtu and found.mtu < probe.min_mtu:
        message = f"the link {name} has MTU {found.mtu}, below {probe.min_mtu}"
        return failed("MTUTooSmall", message, f"Raise the MTU of {name}.", **seen)
    wanted = context.expand(probe.mac or "").lower()
    if wanted and found.mac != wanted:
        return failed(
            "VTEPMismatch" if found.kind == "vxlan" else "MACMismatch",
            f"the link {name} has MAC {found.mac}, but peers send to {wanted}",
            f"{RESTART_CNI} If udev changed the MAC, set MACAddressPolicy=none for this link.",
            **seen,
        )
    if found.local and not context.host.holders(found.local):
        message = f"the tunnel {name} sends from {found.local}, which is no longer on any link"
        return failed("TunnelSourceMissing", message, RESTART_CNI, source=found.local, **seen)
    return passed(f"{name} is up", **seen)


def address(context: Context, probe: AddressProbe) -> Result:
    name, wanted, within = (context.expand(text or "") for text in (probe.link, probe.ip, probe.within))
    wanted = wanted.partition("/")[0]
    held = context.host.addresses(existing(context, name).name) if name else context.host.holders(wanted)
    for one in held:
        ip = ip_address(one.ip)
        if wanted or within:
            fits = (not wanted or ip == ip_address(wanted)) and (
                not within or ip in ip_network(within, strict=False)
            )
        else:
            any_family = not (context.probe and context.probe.family)
            fits = not ip.is_link_local and (any_family or family_of(one.ip) == context.family)
        if fits and one.usable:
            return passed(f"{one.link} holds {one.cidr}")
    missing = wanted or (f"an address in {within}" if within else "an address")
    message = f"{f'the link {name}' if name else 'the node'} does not hold {missing}"
    return failed("AddressMissing", message, RESTART_CNI, link=name, addresses=[one.cidr for one in held])
