"""Would a packet for one of this node's pods get there, and would its answer get out?"""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_interface, ip_network

from netready.cni import hostlocal
from netready.cni.hostlocal import IPNetwork, Range
from netready.host.facts import LOCAL_TABLE, MAIN_TABLE, READ_HUNG, Route, Rule, Unreadable
from netready.model import Grade, Json, Reason, Result, is_address, passed, skipped, untested
from netready.probes import remedies
from netready.probes.context import Context, address_in, if_recorded
from netready.probes.node.links import RESTART_CNI
from netready.probes.routing.routes import ELSEWHERE, rule_missing
from netready.util.commands import filled, on_node

POD_ROUTE_MISSING = Reason(
    "PodRouteMissing",
    "The node's own pod range is not routed to its bridge. It only warns if a single pod has lost its route.",
    "Route {range:the pod range} to {link:the bridge} again, and remove any narrower route inside it.",
)
POD_TRAFFIC_DIVERTED = Reason(
    "PodTrafficDiverted",
    "A policy rule sends pod traffic elsewhere.",
    "A VPN or nm-cloud-setup often adds such a rule. Remove it, or put main's routes before those of table "
    "{table:N}.",
)
RANGE_OVERLAPS_LINK = Reason(
    "RangeOverlapsLink",
    "A route through another interface overlaps the node's pod range. It only warns, unless that route "
    "takes the traffic for at least half of the range.",
    "Move that link's network, often Docker's, off {range:the pod range}. If the route is a leftover, "
    "delete it.",
)
LOOKUP_RULE_MISSING = Reason(
    "LookupRuleMissing",
    "No policy rule looks up the local or the main table.",
    "Add the rule again. If systemd-networkd removed it, set ManageForeignRoutingPolicyRules=no.",
)
POD_RULES_MISSING = Reason(
    "PodRulesMissing",
    "Warning: a running pod has lost its policy rule.",
    "Re-create the node's pods. If systemd-networkd removed the rules, set "
    "ManageForeignRoutingPolicyRules=no.",
    only_a_risk=True,
)
SOURCE_TABLE_EMPTY = Reason(
    "SourceTableEmpty",
    "Policy rules send pods' traffic to a routing table that has no route out.",
    RESTART_CNI,
)
SOURCE_RULE_LEAKED = Reason(
    "SourceRuleLeaked",
    "Warning: a running pod's address still has an earlier pod's source rule.",
    "Delete that rule, or the pod is cut off when a new interface takes the table.",
    only_a_risk=True,
)

# The names that the kernel and udev give to Ethernet interfaces start with these.
_INTERFACES = ("eth", "en")
_ROUTES_TO_SEE = 16
_NO_POD = untested(passed("the node has no pod yet whose routing could be checked"))
_SAMPLE = 4
_PARTS = 8


def own_range_route(context: Context) -> Result:
    """The node's own pod range is routed to its bridge, or nothing stands in the way of routes to it."""
    ranges = context.cni.ranges(context.family)
    if not context.main or not ranges:
        return skipped("the node's pod range is not known")
    own = ranges[0]
    whole = _whole_range(context, own)
    if whole.grade is Grade.FAIL or not context.cni.routed_by_reference_plugin:
        return whole
    return if_recorded(lambda: _taken_in_part(context, own), None) or whole


def _taken_in_part(context: Context, own: Range) -> Result | None:
    """Looks for other routes that capture a part of the node's pod range, by looking up several addresses.

    host-local gives out addresses round-robin, so new pods land in every part of the range in time.
    """
    looked_up = own.spread(_PARTS)
    rivals = [route for ip in looked_up if _is_rival(context, own, ip, route := context.host.route(ip))]
    if not rivals:
        return None
    route = max(rivals, key=rivals.count)
    reason = RANGE_OVERLAPS_LINK.about(range=own.subnet).then(remedies.delete_route(context, route))
    grade = reason.failed if len(rivals) * 2 >= len(looked_up) else reason.warned
    return grade(
        f"another route takes a part of the pod range {own.subnet}: {route}",
        subject=[own.subnet, route],
        range=str(own.subnet),
        route=str(route),
    )


def _is_rival(context: Context, own: Range, ip: str, route: Route) -> bool:
    """Whether a route that is not the CNI's would still capture `ip` once a pod had that address."""
    if route.kind != "unicast" or any(context.is_pod_link(hop.link) for hop in route.hops):
        return False
    # A route to a single address says nothing of the addresses around it.
    if route.length == own.subnet.max_prefixlen:
        return False
    if route.table != MAIN_TABLE:
        return _overrides_main(route, ip, context.host.rules(context.family))
    # The ptp plugin gives each pod a host route, which beats any other route in the main table.
    return bool(context.cni.bridge) and route.length > own.subnet.prefixlen


def _whole_range(context: Context, own: Range) -> Result:
    host, bridge = context.host, context.cni.bridge
    route = host.route(own.sample)
    if bridge and route.leaves_by(bridge):
        return passed(f"{own.subnet} is routed to {bridge}")
    if (
        _overrides_main(route, own.sample, host.rules(context.family))
        and context.cni.routed_by_reference_plugin
    ):
        return _diverted(context, str(own.subnet), route)
    link = context.bridge
    # The pod range's route is not expected yet while the bridge lacks its address, or in some cases its
    # carrier.
    addressed = bridge and any(
        ip_interface(held.cidr).network == own.subnet for held in host.addresses(bridge)
    )
    ignores_dead_links = host.sysctl(f"net/ipv{context.family}/conf/all/ignore_routes_with_linkdown") == "1"
    settled = link and link.up and (link.carrier or (context.family == 4 and not ignores_dead_links))
    if bridge and addressed and settled and route.kind != "local":
        narrower = remedies.delete_route(context, route) if route.length > own.subnet.prefixlen else ""
        cure = on_node("ip route replace {} dev {}", own.subnet, bridge)
        message = f"{own.subnet} is not routed to {bridge}: the kernel finds {route}"
        return (
            POD_ROUTE_MISSING.about(range=own.subnet, link=bridge)
            .then(cure, narrower)
            .failed(message, subject=[own.subnet, bridge, route], range=str(own.subnet), route=str(route))
        )
    if bridge and route.kind == "unicast" and route.length >= own.subnet.prefixlen:
        return _claimed(context, own.subnet, route)
    return passed(f"no other route takes the traffic for this node's pod range, {own.subnet}")


def _claimed(context: Context, subnet: IPNetwork, route: Route) -> Result:
    """Judges a route that sends the node's pod range to another interface than the pods' bridge.

    Of two equal routes the kernel prefers the older one, even if its interface has no carrier.
    """
    # The bridge's route will have the metric 0 for IPv4, where the older route wins a tie. For IPv6 it will
    # have 256, and a tie can go either way.
    comes_first = route.metric is not None and route.metric <= (0 if subnet.version == 4 else 255)
    wins = comes_first and route.table == MAIN_TABLE and route.length == subnet.prefixlen
    reason = RANGE_OVERLAPS_LINK.about(range=subnet).then(remedies.delete_route(context, route))
    grade = reason.failed if wins else reason.warned
    return grade(
        f"another route claims the pod range {subnet}: {route}",
        subject=[subnet, route],
        range=str(subnet),
        route=str(route),
    )


def _overrides_main(route: Route, ip: str, rules: tuple[Rule, ...]) -> bool:
    """Whether policy rules consult this route's table before main, the table with the CNI's routes."""
    if route.kind != "unicast" or route.table in (MAIN_TABLE, LOCAL_TABLE):
        return False
    for rule in rules:
        covers = not rule.destination or ip_address(ip) in ip_network(rule.destination, strict=False)
        if covers and not rule.mark and not rule.source and rule.table in (MAIN_TABLE, route.table):
            return rule.table == route.table
    return False


def _diverted(context: Context, pods: str, route: Route) -> Result:
    message = f"a policy rule sends traffic for {pods} away from this node's pods: {route}"
    reason = POD_TRAFFIC_DIVERTED.about(table=route.table).then(remedies.prefer_main(context, route.table))
    return reason.failed(message, subject=[pods, route], route=str(route), table=route.table)


def pod_routes(context: Context) -> Result:
    """A sample of the running pods is routed to the links in `podLinks`."""
    pods = sampled_pods(context)
    for pod in pods:
        if pod.ip and not (route := context.host.route(pod.ip)).leaves_by(pod.link):
            return _diverted(context, pod.ip, route) if route.table != MAIN_TABLE else _unrouted(pod.link)
    # In a dual-stack cluster a pod may have an address of one family only.
    if context.family == context.cni.families[0]:
        for pod in pods:
            if not pod.ip:
                return _unrouted(pod.link)
    return passed("the node has a route to each of its pods that was checked") if pods else _NO_POD


def _unrouted(link: str) -> Result:
    return POD_ROUTE_MISSING.with_remedy(
        filled("Re-create the pod on {}.", link), remedies.show_link(link)
    ).warned(f"no route leads to the pod on {link}", link=link)


def policy_rules(context: Context) -> Result:
    """The policy rules still look up the local and main tables."""
    rules = context.host.rules(context.family)
    for name, table, priority in (("local", LOCAL_TABLE, 0), ("main", MAIN_TABLE, 32766)):
        if rules and not any(rule.table == table for rule in rules) and not _answers(context, table):
            cure = on_node(f"ip -{context.family} rule add priority {priority} lookup {name}")
            return rule_missing(
                f"no IPv{context.family} policy rule looks up the table {name}",
                name,
                rules,
                LOOKUP_RULE_MISSING.then(cure),
            )
    return passed("the policy rules still use the routing tables local and main")


def _answers(context: Context, table: int) -> bool:
    """Whether route lookups still reach a table. The kernel may ignore policy rules until one is added."""
    if table == LOCAL_TABLE:
        return context.host.route("127.0.0.1" if context.family == 4 else "::1").kind == "local"
    route = context.host.route(ELSEWHERE[context.family])
    return route.usable and route.table == table


def pod_rules(context: Context) -> Result:
    """Warns if sampled running pods have lost their policy rules.

    Some CNIs add a policy rule for each pod. A new pod still gets its rule, so the probe never fails.
    """
    destinations = {rule.destination.partition("/")[0] for rule in context.host.rules(context.family)}
    pods = [pod for pod in sampled_pods(context) if pod.ip]
    for pod in pods:
        if pod.ip not in destinations:
            return POD_RULES_MISSING.then(remedies.pods_here(context)).warned(
                f"the pod on {pod.link} has lost its policy rule", address=pod.ip
            )
    return passed("each pod that was checked has its policy routing rule") if pods else _NO_POD


def source_tables(context: Context) -> Result:
    """Each table that a sampled pod's source rule names has a route out."""
    rules = context.host.rules(context.family)
    judged: dict[int, Result] = {}
    for rule in rules:
        if not rule.source or rule.narrowed or rule.table in (0, MAIN_TABLE, LOCAL_TABLE):
            continue
        # Each routing table is checked once, through the first pod whose rule selects it. If that rule was
        # left over from an earlier pod, the next pod's rule for the table is checked too.
        settled = rule.table in judged and judged[rule.table].reason != SOURCE_RULE_LEAKED.code
        if not settled and (link := _forwarding_pod_link(context, address_in(rule.source))):
            judged[rule.table] = _judge_table(context, rule, link, rules)
    worst = (
        result
        for grade in (Grade.FAIL, Grade.WARN, Grade.PASS)
        for result in judged.values()
        if result.grade is grade
    )
    return next(worst, _NO_POD)


def _forwarding_pod_link(context: Context, source: str) -> str:
    host = context.host
    link = next((hop.link for hop in host.route(source).live_hops if context.is_pod_link(hop.link)), "")
    return link if link and host.sysctl(f"net/ipv{context.family}/conf/{link}/forwarding") == "1" else ""


def _judge_table(context: Context, rule: Rule, link: str, rules: tuple[Rule, ...]) -> Result:
    to = address_in(rule.destination) if rule.destination else ELSEWHERE[context.family]
    route = context.host.route(to, address_in(rule.source), link)
    if route.table == rule.table and route.usable:
        return passed("the routing tables that pods' traffic uses have routes")
    evidence: Json = {"table": rule.table, "route": str(route)}
    message = f"routing table {rule.table}, which pods on a secondary interface use, leads nowhere"
    # A higher-priority rule sent the test lookup to another table. The pod's own table may still route other
    # destinations, so the probe only warns.
    if any(r.priority < rule.priority and r.table == route.table and _is_wide(r) for r in rules):
        return SOURCE_TABLE_EMPTY.warned(message, **evidence)
    has_own_rule = any(r.source == rule.source and r.table == route.table for r in rules)
    if route.usable and (
        has_own_rule or not if_recorded(lambda: _has_interface_without_table(context), True)
    ):
        message = f"a pod's address has an earlier pod's rule, and table {rule.table} does not route it"
        words = ["priority", rule.priority, "from", rule.source, "lookup", rule.table]
        cure = on_node(f"ip -{context.family} rule delete" + " {}" * len(words), *words)
        return SOURCE_RULE_LEAKED.then(cure).warned(message, source=rule.source, **evidence)
    return SOURCE_TABLE_EMPTY.failed(message, subject=[rule.table], **evidence)


def _has_interface_without_table(context: Context) -> bool:
    """Whether a secondary network interface has no routes outside the main table.

    Detaching an interface rightly empties its routing table. So an empty table is a fault only if an
    interface that is still attached has no table.
    """
    host = context.host
    primary = host.route(ELSEWHERE[context.family])
    return any(
        all(route.table == MAIN_TABLE for route in host.routes_out(name, context.family, _ROUTES_TO_SEE))
        for name in host.link_names()
        if name.startswith(_INTERFACES) and not context.is_pod_link(name) and not primary.leaves_by(name)
    )


def _is_wide(rule: Rule) -> bool:
    return not rule.mark and not rule.destination.endswith(("/32", "/128"))


@dataclass(frozen=True)
class LocalPod:
    link: str
    # `ip` is empty if no route leads to the pod's interface.
    ip: str


def leases(context: Context) -> list[str]:
    names = context.host.listing(hostlocal.lease_directory(context.main)) or ()
    return [name for name in names if name[0].isdigit() or ":" in name]


def sampled_pods(context: Context) -> list[LocalPod]:
    """Finds a few running pods by their links, which the CNI's profile names in `podLinks`."""
    patterns = [pattern for profile, _ in context.profiles if profile.match for pattern in profile.pod_links]
    names = [
        name for name in context.host.link_names() if any(fnmatchcase(name, p) for p in patterns if "*" in p)
    ]
    pods = []
    for name in names[:_SAMPLE]:
        link = context.host.link(name)
        if link and link.kind in ("veth", "netkit") and link.carrier:
            pods.append(LocalPod(name, context.host.pod_address(name, context.family)))
    return pods


def pod_source(context: Context) -> tuple[str, str]:
    """Returns a pod's source address and interface, so that a route can be looked up as for a pod's packet.

    Both are empty unless a policy rule could route a pod's packet differently from the node's own.
    """
    host, ranges, nothing = context.host, context.cni.ranges(context.family), ("", "")
    if not ranges or not any(rule.source or rule.narrowed for rule in host.rules(context.family)):
        return nothing
    try:
        candidates = [ranges[0].sample] if context.cni.bridge else context.of_family(leases(context))
    except Unreadable as error:
        if error.reason == READ_HUNG:
            raise
        return nothing
    for ip in filter(is_address, candidates[:_SAMPLE]):
        back = host.route(ip)
        for hop in back.live_hops:
            switch = (
                f"net/ipv4/conf/{hop.link}/forwarding"
                if context.family == 4
                else "net/ipv6/conf/all/forwarding"
            )
            if not hop.gateway and context.is_pod_link(hop.link) and host.sysctl(switch) == "1":
                return ip, hop.link
    return nothing


def rule_for_pods(context: Context, to: str) -> Rule | None:
    """Finds a policy rule that may route a pod's packet to `to` by another table than the node's own packets.

    The rules are read because the kernel cannot look up a pod's route until a pod's interface exists and
    forwards.
    """
    subnets = [ip_range.subnet for ip_range in context.cni.ranges(context.family)]
    for rule in context.host.rules(context.family) if subnets else ():
        if rule.mark or rule.table in (0, MAIN_TABLE, LOCAL_TABLE):
            continue
        if rule.destination and ip_address(to) not in ip_network(rule.destination, strict=False):
            continue
        if rule.source:
            if any(map(ip_network(rule.source, strict=False).overlaps, subnets)):
                return rule
        elif rule.narrowed:
            return rule
    return None


BUILTINS = {
    "own-range-route": own_range_route,
    "pod-routes": pod_routes,
    "policy-rules": policy_rules,
    "pod-rules": pod_rules,
    "source-tables": source_tables,
}
