"""Is a route, a policy rule or a neighbour entry in place?"""

from ipaddress import ip_address, ip_network
from typing import Annotated

import msgspec
from msgspec import Meta, field

from netready.host.facts import LOCAL_TABLE, MAIN_TABLE, Route, Rule
from netready.model import Reason, Result, family_of, passed
from netready.probes import remedies
from netready.probes.context import PROBE_INVALID, Context, address_in, first_passing
from netready.probes.kind import Kind
from netready.probes.node.links import RESTART_CNI, mac_in
from netready.profiles import flaws
from netready.profiles.values import Number, Section, Text, check_link, check_range, is_pattern
from netready.util.commands import joined, on_node, quoted

TABLES = {"main": MAIN_TABLE, "local": LOCAL_TABLE, "default": 253}
# These addresses lie in ranges that IANA has set aside, so only a default route should match them. They are
# looked up in the routing table, and no packet is sent to them.
ELSEWHERE = {4: "192.88.99.77", 6: "2001:2::77"}
# Calico's pods use this address as their gateway, but no packet is routed to it. Proxy ARP answers for it as
# long as any route covers it, even one on a link without carrier.
_PROXIED_GATEWAY = "169.254.1.1"

ROUTE_MISSING = Reason("RouteMissing", "The kernel lacks a route that a profile asks for.", RESTART_CNI)
RULE_MISSING = Reason(
    "RuleMissing",
    "A policy rule that a profile asks for is missing.",
    (RESTART_CNI, "If systemd-networkd removed it, set ManageForeignRoutingPolicyRules=no."),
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

    to: Annotated[Text | None, Meta(description="The address or range that the kernel is asked about.")] = (
        None
    )
    link: Annotated[Text | None, Meta(description="The link that the route leaves by, or a pattern.")] = None
    via: Annotated[Text | None, Meta(description="The gateway that the route leads to.")] = None
    table: Annotated[
        Number | None, Meta(description="The number of the table that the kernel finds it in, or a fact.")
    ] = None
    allow_default: Annotated[
        bool | None,
        Meta(
            description="Whether the default route counts. Left out, it does, except for a range with "
            "neither `link` nor `via`, and under `absent`."
        ),
    ] = None

    def __post_init__(self) -> None:
        if not (self.to or self.link):
            raise ValueError("give to, link or both")
        check_link("link", self.link)
        check_range("to", self.to)
        check_range("via", self.via)

    def flaw(self) -> str:
        return flaws.of_link("link", self.link) or flaws.of_number("table", self.table, 1)


class RuleProbe(Section, frozen=True):
    """A policy rule with all of these values exists."""

    table: Annotated[
        int | str | None,
        Meta(description="The table that it looks up: a number, a fact, `main`, `local` or `default`."),
    ] = None
    priority: Annotated[Number | None, Meta(description="Its priority: a number or a fact.")] = None
    source: Annotated[Text | None, Meta(description="The range of sources that it selects.")] = field(
        default=None, name="from"
    )
    to: Annotated[Text | None, Meta(description="The range of destinations that it selects.")] = None
    fwmark: Annotated[Number | None, Meta(description="The mark that it selects: a number or a fact.")] = None

    def __post_init__(self) -> None:
        if all(value is None for value in msgspec.structs.astuple(self)):
            raise ValueError("give at least one of table, priority, from, to and fwmark")
        if isinstance(self.table, str) and "${" not in self.table and self.table.lower() not in TABLES:
            raise ValueError(f"table: {self.table!r} is not a number, a fact, or one of {', '.join(TABLES)}")
        check_range("from", self.source)
        check_range("to", self.to)

    def flaw(self) -> str:
        return (
            flaws.of_families(self.source, self.to)
            or flaws.of_number("table", self.table, 0)
            or flaws.of_number("priority", self.priority, 0)
            or flaws.of_number("fwmark", self.fwmark, 0)
        )


class NeighbourProbe(Section, frozen=True):
    """The link has a resolved neighbour entry for the address."""

    ip: Annotated[Text, Meta(description="The neighbour's address.")]
    link: Annotated[
        Text, Meta(description="The link's name, or a pattern such as `zt*`, of whose links one must pass.")
    ]
    mac: Annotated[str | None, Meta(description="The MAC that the entry must hold.")] = None
    permanent: Annotated[bool, Meta(description="The entry must be permanent.")] = False

    def __post_init__(self) -> None:
        check_link("link", self.link)
        check_range("ip", self.ip)

    def flaw(self) -> str:
        return flaws.of_link("link", self.link) or flaws.of_mac(self.mac)


def route(context: Context, probe: RouteProbe) -> Result:
    return first_passing(context.links(probe.link or ""), lambda link: _route(context, probe, link))


def route_exists(context: Context, unwanted: RouteProbe) -> Result:
    """Finds a route for `absent`. The default route matches everything, so it counts only if asked for."""
    to = context.expand(unwanted.to or "")
    if not to and (unwanted.via or unwanted.table is not None):
        return PROBE_INVALID.unknown("under absent, a route's via and table need its to")
    target = ip_network(to, strict=False) if to else None
    is_default = target is not None and not target.prefixlen
    is_range = target is not None and 0 < target.prefixlen < target.max_prefixlen
    if target and is_range and not (unwanted.link or unwanted.via or unwanted.allow_default):
        # A wider route, such as a VPN's, does not count as a route for this range.
        found = context.host.route(address_in(to))
        if found.length < target.prefixlen:
            return ROUTE_MISSING.failed(f"{to} has no route of its own")
    return route(
        context, msgspec.structs.replace(unwanted, allow_default=unwanted.allow_default or is_default)
    )


def _route(context: Context, probe: RouteProbe, link: str) -> Result:
    to, via = context.expand(probe.to or ""), context.address(probe.via)
    table = context.number(probe.table)
    if not to:
        if routes := context.host.routes_out(link, context.family, 1):
            return passed(f"{link} has routes", route=str(routes[0]))
        return ROUTE_MISSING.failed(f"no route leaves by {link}", subject=[link], link=link)
    target = ip_network(to, strict=False)
    found = context.host.route(address_in(to) if target.prefixlen else ELSEWHERE[family_of(to)])
    # When a range's own route is lost, the lookup still finds the default route. So for a range the default
    # route counts only with `link`, `via` or `allowDefault`.
    is_range = 0 < target.prefixlen < target.max_prefixlen
    allow_default = (
        probe.allow_default if probe.allow_default is not None else not is_range or bool(link or via)
    )
    fits = _fits(found, link, via) or (to == _PROXIED_GATEWAY and found.found and not link and not via)
    if fits and (found.length or allow_default) and table in (None, found.table):
        return passed(f"{to} is routed", route=str(found))
    wanted = "".join(
        f" {word} {value}" for word, value in (("via", via), ("dev", link), ("table", table)) if value
    )
    message = f"no route to {to}{wanted}: the kernel finds {found}"
    reason = ROUTE_MISSING
    # The remedy has an `ip route replace` command only if the profile names the gateway, and the interface's
    # name is not a glob.
    if via and not is_pattern(link):
        words = [str(target), *remedies.via(to, via), *(("dev", link) if link else ())]
        words += ["table", str(table)] if table else []
        reason = reason.then(
            "Or put it back yourself.", on_node("ip route replace" + " {}" * len(words), *words)
        )
    return for_dead_link(reason, found).failed(
        message, subject=[to, via, link, table, found], destination=to, route=str(found)
    )


def for_dead_link(reason: Reason, found: Route) -> Reason:
    """Replaces the advice to restore a route if the route is there, and only its interface lacks carrier."""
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
        "priority": context.number(probe.priority),
        "source": _as_in_a_rule(source) if source else None,
        "destination": _as_in_a_rule(to) if to else None,
        "mark": context.number(probe.fwmark),
        "table": TABLES.get(context.expand(str(probe.table)).lower()) or context.number(probe.table),
    }
    wanted = {key: value for key, value in wanted.items() if value is not None}
    described = " ".join(f"{key} {'all' if value == '' else value}" for key, value in wanted.items())
    rules = context.host.rules(family_of(source or to) if source or to else context.family)
    if any(all(getattr(rule, key) == value for key, value in wanted.items()) for rule in rules):
        return passed(f"there is a policy rule with {described}")
    return rule_missing(f"there is no policy rule with {described}", described, rules)


def _as_in_a_rule(text: str) -> str:
    """Writes a range as the kernel lists it in a rule, where 0.0.0.0/0 and ::/0 are left out."""
    network = ip_network(text, strict=False)
    return str(network) if network.prefixlen else ""


def rule_missing(message: str, wanted: str, rules: tuple[Rule, ...], reason: Reason = RULE_MISSING) -> Result:
    return reason.failed(
        message, subject=[wanted], rules=[f"{rule.priority}: lookup {rule.table}" for rule in rules[:10]]
    )


def neighbour(context: Context, probe: NeighbourProbe) -> Result:
    return first_passing(context.links(probe.link), lambda link: _neighbour(context, probe, link))


def _neighbour(context: Context, probe: NeighbourProbe, link: str) -> Result:
    ip, mac = context.address(probe.ip), mac_in(context, probe.mac)
    found = context.host.neighbour(ip, link)
    cure = (
        joined("Or put it back yourself.", remedies.all_of([remedies.pin_neighbour(ip, mac, link)]))
        if mac and not is_pattern(link)
        else ""
    )
    if found is None:
        return NEIGHBOUR_MISSING.then(cure).failed(
            f"{link} has no neighbour entry for {ip}", subject=[ip, link], ip=ip, link=link
        )
    if mac and found.mac != mac:
        message = f"the neighbour entry for {ip} on {link} holds {found.mac}, not {mac}"
    elif probe.permanent and not found.permanent:
        message = f"the neighbour entry for {ip} on {link} is not permanent"
    else:
        return passed(f"{ip} is at {found.mac} on {link}")
    return NEIGHBOUR_WRONG.then(cure).failed(
        message, subject=[ip, link, found.mac, mac], ip=ip, link=link, mac=found.mac
    )


_RULE = Kind("rule", RuleProbe, rule, flaw=RuleProbe.flaw)
_NEIGHBOUR = Kind("neighbour", NeighbourProbe, neighbour, targets=("link",), flaw=NeighbourProbe.flaw)
KINDS = [Kind("route", RouteProbe, route, targets=("to", "link"), flaw=RouteProbe.flaw), _RULE, _NEIGHBOUR]
FINDERS = [Kind("route", RouteProbe, route_exists, flaw=RouteProbe.flaw), _RULE, _NEIGHBOUR]
