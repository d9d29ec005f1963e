"""Is a link there, up, and holding the right address?"""

from ipaddress import ip_address, ip_network
from typing import Annotated

from msgspec import Meta

from netready.host.facts import Link
from netready.model import Reason, Result, family_of, passed, restart_pod
from netready.probes import remedies
from netready.probes.context import Context, Done, first_passing
from netready.probes.kind import Kind
from netready.profiles import flaws
from netready.profiles.values import Number, Section, Text, check_link, check_range, fits

RESTART_CNI = restart_pod("Restart {pod}, which sets it up again.")

LINK_MISSING = Reason("LinkMissing", "A link that pod traffic needs does not exist.", RESTART_CNI)
LINK_DOWN = Reason(
    "LinkDown",
    "A link that pod traffic needs is down.",
    "Set {link:the link} up, and find what set it down: often a network manager, or another link on its "
    "port.",
)
NO_CARRIER = Reason(
    "NoCarrier",
    "A link that pod traffic needs has no carrier.",
    "Check the cable, port or peer of {link:that link}.",
)
LINK_KIND_WRONG = Reason(
    "LinkKindWrong",
    "A link of another kind has the name that the CNI needs.",
    "If {link:that link} is a leftover, delete it, so that the CNI can make its own.",
)
ADDRESS_MISSING = Reason(
    "AddressMissing", "A network interface that pod traffic needs has lost its IP address.", RESTART_CNI
)
VTEP_MISMATCH = Reason(
    "VTEPMismatch",
    "The tunnel interface's MAC address differs from the one that the Node advertises, so peers send to the "
    "wrong one.",
    (RESTART_CNI, "If udev changed the MAC, set MACAddressPolicy=none for {link:the link}."),
)
MAC_MISMATCH = Reason(
    "MACMismatch",
    "A link has another MAC than the profile expects.",
    "Put the MAC back. If udev changed it, set MACAddressPolicy=none for {link:the link}.",
)
MTU_TOO_SMALL = Reason("MTUTooSmall", "A link's MTU is too small.", "Raise the MTU of {link:that link}.")
TUNNEL_SOURCE_MISSING = Reason(
    "TunnelSourceMissing", "The tunnel sends from an address that the node no longer has.", RESTART_CNI
)


class LinkProbe(Section, frozen=True):
    """The link exists and is up, with carrier unless `carrier` is false."""

    name: Annotated[
        Text, Meta(description="The link's name, or a pattern such as `zt*`, of whose links one must pass.")
    ]
    carrier: Annotated[
        bool, Meta(description="`false` accepts a link with no carrier, such as a bridge with no pod yet.")
    ] = True
    kind: Annotated[
        str | None, Meta(description="Its type as `ip -d link` shows it, such as `vxlan` or `bridge`.")
    ] = None
    min_mtu: Annotated[
        Number | None, Meta(description="The least MTU that it may have: a number or a fact.")
    ] = None
    mac: Annotated[str | None, Meta(description="The MAC that it must have.")] = None

    def __post_init__(self) -> None:
        check_link("name", self.name)

    def flaw(self) -> str:
        return flaws.of_link("name", self.name) or flaws.of_mac(self.mac)


class UnwantedLink(Section, frozen=True):
    """The link exists, whether it is up or down."""

    name: Annotated[Text, Meta(description="The link's name, or a pattern such as `cali*`.")]
    kind: Annotated[str | None, Meta(description="Only a link of this type counts, such as `bridge`.")] = None

    def __post_init__(self) -> None:
        check_link("name", self.name)


class AddressProbe(Section, frozen=True):
    """The link, or the node, holds the address `ip`, or one `within` a range, or any global one."""

    link: Annotated[
        Text | None,
        Meta(
            description="The link's name, or a pattern such as `zt*`, of whose links one must pass. Left "
            "out, any link may hold `ip`."
        ),
    ] = None
    ip: Annotated[Text | None, Meta(description="The address. A prefix length is ignored.")] = None
    within: Annotated[Text | None, Meta(description="A range that the address lies in.")] = None

    def __post_init__(self) -> None:
        if not (self.link or self.ip):
            raise ValueError("give link, ip or both")
        check_link("link", self.link)
        check_range("ip", self.ip)
        check_range("within", self.within)

    def flaw(self) -> str:
        return flaws.of_link("link", self.link) or flaws.of_range(self.ip, self.within)


def existing(context: Context, name: str) -> Link:
    found = context.host.link(name)
    if found is None:
        raise Done(LINK_MISSING.failed(f"the link {name} does not exist", subject=[name], link=name))
    return found


def link(context: Context, probe: LinkProbe) -> Result:
    return first_passing(context.links(probe.name), lambda name: _link(context, probe, name))


def mac_in(context: Context, text: str | None) -> str:
    """Expands a MAC, and writes it as the kernel does: in lower case, with colons."""
    return context.expand(text or "").lower().replace("-", ":")


def _is_of_kind(context: Context, found: Link, kind: str | None) -> bool:
    wanted = context.expand(kind or "").lower()
    return not wanted or fits(found.kind, [wanted])


def link_exists(context: Context, unwanted: UnwantedLink) -> Result:
    for name in context.links(unwanted.name):
        if (found := context.host.link(name)) and _is_of_kind(context, found, unwanted.kind):
            return passed(f"the link {name} exists", link=name)
    return LINK_MISSING.failed(f"there is no such link as {context.expand(unwanted.name)}")


def _link(context: Context, probe: LinkProbe, name: str) -> Result:
    found = existing(context, name)
    seen = {"link": name, "up": found.up, "carrier": found.carrier, "mtu": found.mtu, "mac": found.mac}
    if not found.up:
        # The kernel deletes an interface's routes when it goes down, so the remedy also restarts the CNI's
        # pod.
        routes = restart_pod("To get its routes back too, restart {pod}.")
        reason = LINK_DOWN.about(link=name).then(remedies.set_link(name, "up"), routes)
        return reason.failed(f"the link {name} is down", subject=[name, "down"], **seen)
    if probe.carrier and not found.carrier:
        reason = NO_CARRIER.about(link=name).then(remedies.show_link(name))
        return reason.failed(f"the link {name} has no carrier", subject=[name, "no carrier"], **seen)
    if not _is_of_kind(context, found, probe.kind):
        message = f"the link {name} is {found.kind or 'a device'}, not {context.expand(probe.kind or '')}"
        reason = LINK_KIND_WRONG.about(link=name).then(remedies.delete_idle_link(name), RESTART_CNI)
        return reason.failed(message, subject=[name, found.kind, probe.kind], **seen)
    if (least := context.number(probe.min_mtu)) and found.mtu < least:
        message = f"the link {name} has MTU {found.mtu}, below {least}"
        reason = MTU_TOO_SMALL.about(link=name).then(remedies.set_link(name, "mtu", least))
        return reason.failed(message, subject=[name, found.mtu, least], **seen)
    wanted = mac_in(context, probe.mac)
    if wanted and found.mac != wanted:
        # Changing a link's MAC flushes its neighbour entries, which a VXLAN link cannot learn again. So a
        # tunnel's remedy is to restart the CNI, and only other links get a command that sets the MAC.
        reason = VTEP_MISMATCH.about(link=name)
        if found.kind != "vxlan":
            reason = MAC_MISMATCH.about(link=name).then(remedies.set_link(name, "address", wanted))
        return reason.failed(
            f"the link {name} has MAC {found.mac}, but peers send to {wanted}",
            subject=[name, found.mac, wanted],
            **seen,
        )
    if found.local and not context.host.holders(found.local):
        message = f"the tunnel {name} sends from {found.local}, which is no longer on any link"
        return TUNNEL_SOURCE_MISSING.failed(message, subject=[name, found.local], source=found.local, **seen)
    return passed(f"{name} is up", **seen)


def address(context: Context, probe: AddressProbe) -> Result:
    return first_passing(context.links(probe.link or ""), lambda name: _address(context, probe, name))


def _address(context: Context, probe: AddressProbe, name: str) -> Result:
    wanted, within = context.address(probe.ip), context.expand(probe.within or "")
    held = context.host.addresses(existing(context, name).name) if name else context.host.holders(wanted)
    for assigned in held:
        ip = ip_address(assigned.ip)
        if wanted or within:
            is_it = (not wanted or ip == ip_address(wanted)) and (
                not within or ip in ip_network(within, strict=False)
            )
        else:
            any_family = not (context.probe and context.probe.family)
            is_it = not ip.is_link_local and (any_family or family_of(assigned.ip) == context.family)
        if is_it and assigned.usable:
            return passed(f"{assigned.link} holds {assigned.cidr}")
    missing = wanted or (f"an address in {within}" if within else "an address")
    message = f"{f'the link {name}' if name else 'the node'} does not hold {missing}"
    return ADDRESS_MISSING.failed(
        message, subject=[name, wanted, within], link=name, addresses=[address.cidr for address in held]
    )


_ADDRESS = Kind("address", AddressProbe, address, targets=("link", "ip"), flaw=AddressProbe.flaw)
KINDS = [Kind("link", LinkProbe, link, targets=("name",), flaw=LinkProbe.flaw), _ADDRESS]
FINDERS = [Kind("link", UnwantedLink, link_exists), _ADDRESS]
