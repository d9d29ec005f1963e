"""Simulates the kernel that a case describes. It answers reads of links, routes and sysctls as Linux does."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import ip_address, ip_interface, ip_network

from msgspec.structs import replace

from netready.host.facts import LOCAL_TABLE, MAIN_TABLE, Address, Hop, Link, Neighbour, Route, Rule
from netready.model import Family, family_of
from netready.probes.routing.routes import TABLES
from netready.replay.cases.iproute import PolicyRule

USUAL_RULES = (
    PolicyRule(Rule(0, LOCAL_TABLE), 4),
    PolicyRule(Rule(32766, MAIN_TABLE), 4),
    PolicyRule(Rule(32767, TABLES["default"]), 4),
    PolicyRule(Rule(0, LOCAL_TABLE), 6),
    PolicyRule(Rule(32766, MAIN_TABLE), 6),
)
_NO_ROUTE, _MARTIAN = Route("unreachable"), Route("blackhole")


@dataclass
class Kernel:
    links: Mapping[str, Link] = field(default_factory=dict)
    assigned: Sequence[Address] = ()
    # `routes` holds only the routes that were given. The routes that come with each address are added later.
    routes: Sequence[Route] = ()
    policy: Sequence[PolicyRule] = USUAL_RULES
    # Neighbours are keyed by address and link. None marks a neighbour that has not answered.
    neighbours: Mapping[tuple[str, str], Neighbour | None] = field(default_factory=dict)
    # `remotes` is the VXLAN FDB. It maps a MAC and an interface to the remote tunnel address.
    remotes: Mapping[tuple[str, str], str] = field(default_factory=dict)
    sysctls: Mapping[str, str] = field(default_factory=dict)
    # `masters` maps the name of each bridge port to the name of its bridge.
    masters: Mapping[str, str] = field(default_factory=dict)
    # `unrouted` lists each subnet and interface whose connected route was deleted, though the address
    # remains.
    unrouted: Collection[tuple[str, str]] = ()

    def link(self, name: str) -> Link | None:
        link = self.links.get(name)
        return link and replace(link, carrier=link.up and link.carrier, mac=link.mac.lower())

    def link_names(self, prefix: str) -> tuple[str, ...]:
        return tuple(name for name in self.links if name.startswith(prefix))

    def port_count(self, bridge: str) -> int:
        return list(self.masters.values()).count(bridge)

    def bridge_uplinks(self, bridge: str) -> tuple[str, ...]:
        ports = (port for port, master in self.masters.items() if master == bridge)
        return tuple(sorted(port for port in ports if not port.startswith(("veth", "tap", "vnet"))))

    def virtual_functions(self) -> dict[str, int]:
        return {}

    def addresses(self, link: str) -> tuple[Address, ...]:
        return tuple(address for address in self._addresses if address.link == link)

    def holders(self, ip: str) -> tuple[Address, ...]:
        return tuple(address for address in self._addresses if ip_address(address.ip) == ip_address(ip))

    def neighbour(self, ip: str, link: str) -> Neighbour | None:
        entry = self._neighbours.get((ip_address(ip), link))
        return entry and replace(entry, mac=entry.mac.lower())

    def unanswered(self, ip: str, link: str) -> bool:
        return self._neighbours.get((ip_address(ip), link), True) is None

    def neighbour_entries(self, family: Family) -> int:
        return sum(family_of(ip) == family for ip, _ in self.neighbours)

    def fdb(self, mac: str, link: str) -> str | None:
        return {(own.lower(), on): to for (own, on), to in self.remotes.items()}.get((mac.lower(), link))

    def sysctl(self, name: str) -> str | None:
        if not (name := posixpath.normpath(name)).startswith("net/"):
            raise ValueError("only sysctls under net can be read")
        return " ".join(self.sysctls[name].split()) if name in self.sysctls else None

    def rules(self, family: Family) -> tuple[Rule, ...]:
        return tuple(entry.rule for entry in self._rules(family))

    def routes_out(self, link: str, family: Family, most: int) -> tuple[Route, ...]:
        found = (
            route for route in self._table if route.leaves_by(link) and family_of(route.prefix) == family
        )
        return tuple(found)[:most]

    def pod_address(self, link: str, family: Family) -> str:
        ranges = (ip_network(route.prefix) for route in self.routes_out(link, family, len(self._table)))
        return next((str(network[0]) for network in ranges if network.num_addresses == 1), "")

    def route(self, to: str, source: str, arriving_on: str) -> Route:
        if arriving_on in self.links:
            return self._arriving(to, source, arriving_on)
        source = "" if arriving_on else source
        if source and family_of(to) == 4 and not self._is_local(source):
            return _NO_ROUTE
        return self._look_up(to, source, "lo")

    def _arriving(self, to: str, source: str, link: str) -> Route:
        """Routes a packet that arrives on an interface.

        As in Linux, only the IPv4 lookup also checks forwarding, rp_filter and martian addresses.
        """
        found = self._look_up(to, source, link)
        if family_of(to) == 6:
            return found
        if not source or ip_address(source).is_loopback or ip_address(to).is_loopback:
            return _MARTIAN
        if found.kind != "local" and self.sysctl(f"net/ipv4/conf/{link}/forwarding") == "0":
            return _NO_ROUTE
        if not found.found:
            return found
        if self._is_local(source) and not self._switch(4, link, "accept_local"):
            return _MARTIAN
        if strictness := self._switch(4, link, "rp_filter"):
            back = self._look_up(source, to, found.hops[0].link if found.kind == "unicast" else "lo")
            if not (back.leaves_by(link) or (strictness == 2 and back.found and self.addresses(link))):
                return _MARTIAN
        return found

    def _look_up(self, to: str, source: str, link: str) -> Route:
        skip_to = 0
        for entry in self._rules(family_of(to)):
            if entry.rule.priority < skip_to or not _selects(entry, to, source, link):
                continue
            if entry.refusal:
                return Route(entry.refusal)
            if entry.goto is not None:
                is_there = any(other.rule.priority == entry.goto for other in self._rules(family_of(to)))
                skip_to = entry.goto if is_there else 0
            elif found := self._best(entry.rule.table, to):
                if not found.hops and not found.found:
                    # For a route that rejects packets, Linux returns only an error, so the route's details
                    # are dropped.
                    return Route(found.kind)
                if found.length > entry.suppress_up_to:
                    return found
        return _NO_ROUTE

    def _best(self, table: int, to: str) -> Route | None:
        """Returns a routing table's best route to an address, or None for no route or a `throw` route."""
        # Until a policy rule is added or removed, Linux keeps IPv4's local and main tables merged into one.
        merged = family_of(to) == 4 and self._rules(4) == list(USUAL_RULES[:3])
        tables = (LOCAL_TABLE, MAIN_TABLE) if merged and table == LOCAL_TABLE else (table,)
        address = ip_address(to)
        matching = [
            route
            for route in self._table
            if route.table in tables and address in ip_network(route.prefix) and not self._is_ignored(route)
        ]
        best = min(matching, key=lambda route: (-route.length, -route.table, route.metric or 0), default=None)
        if best is None or (best.kind == "other" and not best.hops):
            return None
        return replace(best, table=MAIN_TABLE) if len(tables) > 1 else best

    def _is_ignored(self, route: Route) -> bool:
        family = family_of(route.prefix)
        return bool(route.hops) and all(
            not hop.alive and self._switch(family, hop.link, "ignore_routes_with_linkdown")
            for hop in route.hops
        )

    def _switch(self, family: Family, link: str, name: str) -> int:
        values = (self.sysctl(f"net/ipv{family}/conf/{scope}/{name}") or "" for scope in ("all", link))
        return max(int(value) if value.isdecimal() else 0 for value in values)

    def _is_local(self, ip: str) -> bool:
        found = self._best(LOCAL_TABLE, ip)
        return found is not None and found.kind == "local"

    def _is_up(self, link: str) -> bool:
        return link not in self.links or self.links[link].up

    def _rules(self, family: Family) -> list[PolicyRule]:
        rules = (entry for entry in self.policy if entry.family in (None, family))
        return sorted(rules, key=lambda entry: entry.rule.priority)

    @cached_property
    def _neighbours(self) -> dict[tuple[object, str], Neighbour | None]:
        entries = self.neighbours.items()
        return {(ip_address(ip), link): entry for (ip, link), entry in entries if self._is_up(link)}

    @cached_property
    def _addresses(self) -> list[Address]:
        """Returns the addresses, IPv4 first. As in Linux, a link that is down has lost its IPv6 addresses."""
        kept = (
            address for address in self.assigned if family_of(address.cidr) == 4 or self._is_up(address.link)
        )
        tidy = (replace(address, cidr=str(ip_interface(address.cidr))) for address in kept)
        return sorted(tidy, key=lambda address: family_of(address.cidr))

    @cached_property
    def _table(self) -> list[Route]:
        own = (
            route
            for route in self._routes_of_addresses()
            if route.table != MAIN_TABLE or (route.prefix, route.hops[0].link) not in self.unrouted
        )
        return list(dict.fromkeys(self._on_live_links((*self.routes, *own))))

    def _on_live_links(self, routes: Iterable[Route]) -> Iterator[Route]:
        for route in routes:
            if route.kind == "local" or not route.hops:
                yield route
            elif any(self._is_up(hop.link) for hop in route.hops):
                links = (self.link(hop.link) or Link(hop.link) for hop in route.hops)
                hops = zip(route.hops, links, strict=True)
                yield replace(
                    route, hops=tuple(replace(h, alive=h.alive and link.carrier) for h, link in hops)
                )

    def _routes_of_addresses(self) -> Iterator[Route]:
        for address in self._addresses:
            own, hops = ip_interface(address.cidr), (Hop(address.link),)
            network = own.network
            if address.usable:
                yield Route("local", str(ip_network(own.ip)), LOCAL_TABLE, hops, 0)
            if own.version == 6:
                if not own.is_loopback:
                    yield Route("unicast", str(network), MAIN_TABLE, hops, 256)
            elif network.prefixlen < 32 and self._is_up(address.link):
                if address.link == "lo":
                    yield Route("local", str(network), LOCAL_TABLE, hops, 0)
                else:
                    yield Route("unicast", str(network), MAIN_TABLE, hops, 0)
                if network.prefixlen < 31:
                    yield Route("other", f"{network.broadcast_address}/32", LOCAL_TABLE, hops, 0)


def _selects(entry: PolicyRule, to: str, source: str, link: str) -> bool:
    ends = ((source, entry.rule.source), (to, entry.rule.destination))
    within = all(not wanted or (ip and ip_address(ip) in ip_network(wanted)) for ip, wanted in ends)
    return (within and entry.arriving_on in ("", link) and not entry.unmet) != entry.inverted


_FORWARDS = "net/ipv4/ip_forward"
# A node that is set up for Kubernetes has these sysctls for each link, so a case need not give them.
_PER_LINK = {
    "ipv4": {"forwarding": "1"}
    | dict.fromkeys(("rp_filter", "proxy_arp", "arp_ignore", "arp_filter", "arp_announce"), "0")
    | dict.fromkeys(("accept_local", "src_valid_mark", "route_localnet", "ignore_routes_with_linkdown"), "0"),
    "ipv6": {"forwarding": "1", "disable_ipv6": "0", "accept_ra": "0", "ignore_routes_with_linkdown": "0"},
}
_GLOBAL = {
    _FORWARDS: "1",
    "net/bridge/bridge-nf-call-iptables": "1",
    "net/bridge/bridge-nf-call-ip6tables": "1",
}


def complete(given: Mapping[str, str | None], links: list[str]) -> dict[str, str]:
    """Adds a Kubernetes node's usual sysctls to those that a test case gives.

    As in Linux, an interface inherits the values of `default`, and the global forwarding sysctl sets that of
    every interface.
    """
    values: dict[str, str | None] = dict(_GLOBAL)
    for family, usual in _PER_LINK.items():
        conf = f"net/{family}/conf"
        switch = given.get(f"{conf}/all/forwarding") or (given.get(_FORWARDS) if family == "ipv4" else None)
        for_all = usual | {"forwarding": switch or "1"}
        defaults = {
            key.rpartition("/")[2]: setting
            for key, setting in given.items()
            if key.startswith(f"{conf}/default/")
        }
        values |= {f"{conf}/all/{name}": value for name, value in for_all.items()}
        for link in ("default", *links):
            values |= {f"{conf}/{link}/{name}": value for name, value in (for_all | defaults).items()}
    values[_FORWARDS] = values["net/ipv4/conf/all/forwarding"]
    values |= {name: value for name, value in given.items() if _has_its_link(name, links)}
    return {name: value for name, value in values.items() if value is not None}


def _has_its_link(name: str, links: list[str]) -> bool:
    parts = name.split("/")
    return len(parts) != 5 or parts[2] not in ("conf", "neigh") or parts[3] in ("all", "default", *links)
