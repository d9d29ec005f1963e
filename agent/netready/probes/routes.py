"""Is a route, a policy rule or a neighbour entry in place?"""

from ipaddress import ip_address, ip_network
from typing import Literal

import msgspec
from msgspec import field

from netready.host.facts import LOCAL_TABLE, MAIN_TABLE, Route, Rule
from netready.model import Reason, Result, family_of, passed
from netready.probes import cures
from netready.probes.context import Context, address_in
from netready.probes.kind import Kind
from netready.probes.links import RESTART_CNI
from netready.profiles.values import Section, Text, check_link, check_range
from netready.util.commands import joined, on_node, quoted

_TABLES = {"main": MAIN_TABLE, "local": LOCAL_TABLE, "default": 253}
# In ranges set aside by IANA, so that nothing but a default route should match. Only ever looked up.
ELSEWHERE = {4: "192.88.99.77", 6: "2001:2::77"}
# No packet goes to this gateway of pods. Proxy ARP answers for it by any route, even one on a dead link.
_PROXIED_GATEWAY = "169.254.1.1"

ROUTE_MISSING = Reason("RouteMissing", "The kernel lacks a route that a profile asks for.", RESTART_CNI)
RULE_MISSING = Reason(
    "RuleMissing",
    "A policy rule that a profile asks for is missing.",
    f"{RESTART_CNI} If systemd-networkd removed it, set ManageForeignRoutingPolicyRules=no.",
)
NEIGHBOUR_MISSING = Reason(
    "NeighbourMissing", "A neighbour entry that a profile asks for is missing.", RESTART_CNI
)
NEIGHBOUR_WRONG = Reason(
    "NeighbourWrong", "A neighbour entry holds another MAC, or is not permanent.", RESTART_CNI
)
POD_GATEWAY_UNROUTABLE = Reason(
    "PodGatewayUnroutable", "No route covers 169.254.1.1, so Calico's pods cannot resolve their gateway."
)


class RouteProbe(Section, frozen=True):
    """The kernel has a live route `to` an address or range; without `to`, some route leaves by `link`."""

    to: Text | None = None
    link: Text | None = None
    via: Text | None = None
    table: int | None = None
    allow_default: bool | None = None

    def __post_init__(self) -> None:
        if not (self.to or self.link):
            raise ValueError("give to, link or both")
        check_link("link", self.link)
        check_range("to", self.to)
        check_range("via", self.via)


class RuleProbe(Section, frozen=True):
    """A policy rule with all of these values exists."""

    table: int | Literal["main", "local", "default"] | None = None
    priority: int | None = None
    source: Text | None = field(default=None, name="from")
    to: Text | None = None
    fwmark: int | None = None

    def __post_init__(self) -> None:
        if all(value is None for value in msgspec.structs.astuple(self)):
            raise ValueError("give at least one of table, priority, from, to and fwmark")
        check_range("from", self.source)
        check_range("to", self.to)


class NeighbourProbe(Section, frozen=True):
    """The link has a resolved neighbour entry for the address."""

    ip: Text
    link: Text
    mac: str | None = None
    permanent: bool = False

    def __post_init__(self) -> None:
        check_link("link", self.link)
        check_range("ip", self.ip)


def route(context: Context, probe: RouteProbe) -> Result:
    to, link, via = (context.expand(text or "") for text in (probe.to, probe.link, probe.via))
    if not to:
        if routes := context.host.routes_out(link, context.family, 1):
            return passed(f"{link} has routes", route=str(routes[0]))
        return ROUTE_MISSING.failed(f"no route leaves by {link}", link=link)
    target = ip_network(to, strict=False)
    found = context.host.route(address_in(to) if target.prefixlen else ELSEWHERE[family_of(to)])
    # A lost route still resolves through the default, so that counts only where it was asked for.
    is_range = 0 < target.prefixlen < target.max_prefixlen
    allow_default = (
        probe.allow_default if probe.allow_default is not None else not is_range or bool(link or via)
    )
    fits = _fits(found, link, via) or (to == _PROXIED_GATEWAY and found.found and not link and not via)
    if fits and (found.length or allow_default) and probe.table in (None, found.table):
        return passed(f"{to} is routed", route=str(found))
    wanted = "".join(
        f" {word} {value}" for word, value in (("via", via), ("dev", link), ("table", probe.table)) if value
    )
    message = f"no route to {to}{wanted}: the kernel finds {found}"
    reason = ROUTE_MISSING
    # Without a next hop, the profile does not say enough to write the route.
    if via:
        words = [str(target), *cures.via(to, via), *(("dev", link) if link else ())]
        words += ["table", str(probe.table)] if probe.table else []
        reason = reason.then(
            "Or put it back yourself.", on_node("ip route replace" + " {}" * len(words), *words)
        )
    return for_dead_link(reason, found).failed(message, destination=to, route=str(found))


def for_dead_link(reason: Reason, found: Route) -> Reason:
    """Where the route that the kernel finds is on a link without carrier, no route needs restoring."""
    if found.usable or not found.hops or not found.found:
        return reason
    link = quoted(found.hops[0].link)
    return reason.with_remedy(f"That route's link, {link}, has no carrier. Connect it, or remove the route.")


def _fits(found: Route, link: str, via: str) -> bool:
    if not link and not via:
        return found.usable
    return any(
        link in ("", hop.link)
        and (not via or (bool(hop.gateway) and ip_address(hop.gateway) == ip_address(via)))
        for hop in found.live_hops
    )


def rule(context: Context, probe: RuleProbe) -> Result:
    source, to = (context.expand(text or "") for text in (probe.source, probe.to))
    wanted = {
        "priority": probe.priority,
        "source": str(ip_network(source, strict=False)) if source else None,
        "destination": str(ip_network(to, strict=False)) if to else None,
        "mark": probe.fwmark,
        "table": _TABLES[probe.table] if isinstance(probe.table, str) else probe.table,
    }
    wanted = {key: value for key, value in wanted.items() if value is not None}
    described = " ".join(f"{key} {value}" for key, value in wanted.items())
    rules = context.host.rules(family_of(source or to) if source or to else context.family)
    if any(all(getattr(one, key) == value for key, value in wanted.items()) for one in rules):
        return passed(f"there is a policy rule with {described}")
    return rule_missing(f"there is no policy rule with {described}", rules)


def rule_missing(message: str, rules: tuple[Rule, ...], reason: Reason = RULE_MISSING) -> Result:
    return reason.failed(message, rules=[f"{one.priority}: lookup {one.table}" for one in rules[:10]])


def neighbour(context: Context, probe: NeighbourProbe) -> Result:
    ip, link, mac = (context.expand(text or "") for text in (probe.ip, probe.link, probe.mac))
    found = context.host.neighbour(ip, link)
    cure = (
        joined("Or put it back yourself.", cures.all_of([cures.pin_neighbour(ip, mac, link)])) if mac else ""
    )
    if found is None:
        return NEIGHBOUR_MISSING.then(cure).failed(
            f"{link} has no neighbour entry for {ip}", ip=ip, link=link
        )
    if mac and found.mac != mac.lower():
        message = f"the neighbour entry for {ip} on {link} holds {found.mac}, not {mac}"
    elif probe.permanent and not found.permanent:
        message = f"the neighbour entry for {ip} on {link} is not permanent"
    else:
        return passed(f"{ip} is at {found.mac} on {link}")
    return NEIGHBOUR_WRONG.then(cure).failed(message, ip=ip, link=link, mac=found.mac)


KINDS = [
    Kind("route", RouteProbe, route),
    Kind("rule", RuleProbe, rule),
    Kind("neighbour", NeighbourProbe, neighbour),
]
