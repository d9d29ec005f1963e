"""Can a new pod get an address, and the right one?"""

import contextlib
import posixpath
from functools import partial
from ipaddress import ip_address, ip_interface, ip_network

from netready.cni import hostlocal
from netready.cni.hostlocal import Range
from netready.cni.setup import uses_host_local
from netready.host.facts import Unreadable
from netready.model import Grade, Json, Reason, Result, is_address, passed, restart_pod, skipped, with_peers
from netready.probes import remedies
from netready.probes.cni.config import hidden_networks
from netready.probes.context import Context, Done, address_in, if_recorded
from netready.probes.routing.peer_losses import confirm
from netready.probes.routing.pod_routes import leases
from netready.util.commands import filled, on_node
from netready.util.text import listed

_NEARLY_FULL = 0.9
# This shell command, offered in a remedy, deletes leaked host-local leases. It finds them when the operator
# runs it, so it never acts on stale facts. Other runtimes may share the lease directory, so a lease counts as
# leaked only if nothing on the node holds its address or names its container.
_RELEASE_LEAKED = " && ".join(
    (
        "(cd -- {0}",
        # If crictl finds no running pod, it is talking to another runtime than the kubelet's, so the command
        # stops.
        '[ -n "$(CRICTL pods -q --state ready)" ] && pods=$(CRICTL pods -q) && [ -n "$pods" ]',
        # A process, an open file or a mount can keep a network namespace alive. The command lists the
        # addresses in all of them, and stops if it cannot enter one. On a busy node a path can vanish, or
        # come to name another file, before it is entered. The next path to the same namespace is then tried.
        "held=$(seen=; "
        "{{ find /proc/[0-9]*/ns /proc/[0-9]*/fd -lname 'net:*' -printf '%l %p\\n' 2>/dev/null; "
        "findmnt -rnt nsfs -o FSROOT,TARGET; }} | grep ^net: | sort | while read -r id ns; do "
        'if [ "$id" = "$seen" ] || nsenter --net="$ns" ip -o address; then seen=$id; '
        'elif [ "$(stat -Lc "net:[%i]" "$ns")" = "$id" ]; then exit 1; fi; done) '
        '&& [ -n "$held" ]',
        # A sandbox such as gVisor takes its IP address out of the kernel, so leases are also matched against
        # the container ids in every process's command line and cgroup.
        "ids=$({{ echo \"$pods\"; grep -sahoE '[0-9a-f]{{64}}' /proc/[0-9]*/cmdline /proc/[0-9]*/cgroup; }} "
        "| sort -u; true)",
        # The command takes host-local's own lock, so that no new pod gets a lease between the check and the
        # removal.
        "exec 9>>lock && flock -w 30 9",
        # A lease younger than ten minutes is kept, because its pod's network may still be being set up.
        "find . -maxdepth 1 -type f -regex './[0-9a-f.:]*' -mmin +10 -printf '%f\\n' | "
        "grep -vxF -e \"$(echo \"$held\" | tr ' /' '\\n' | sort -u)\" | "
        'xargs -r grep -LF -e "$ids" | xargs -r rm -v)',
    )
)

ADDRESSES_EXHAUSTED = Reason(
    "AddressesExhausted",
    "No IP address is left for a new pod. The node's host-local range is full, or the cloud's address pool "
    "is empty or cannot grow.",
    "Give nodes a larger range, or delete the leases in {directory:host-local's lease directory} that "
    "no pod or other container holds.",
)
ADDRESSES_LOW = Reason(
    "AddressesLow",
    "Warning: nine tenths of the node's pod addresses are in use.",
    ADDRESSES_EXHAUSTED.advice,
    only_a_risk=True,
)
LEASES_FORGOTTEN = Reason(
    "LeasesForgotten",
    "Warning: host-local has no record of a running pod's IP address, so it may give that address to "
    "another pod.",
    "Find what empties {directory:the lease directory}, then re-create the pods that were running before.",
    only_a_risk=True,
)
POD_CIDR_MISSING = Reason(
    "PodCIDRMissing",
    "The CNI needs the Node's pod CIDR, and it has none.",
    "Run the controller manager with --allocate-node-cidrs, and see that the cluster's range is not used up.",
)
POD_RANGE_MISMATCH = Reason(
    "PodRangeMismatch",
    "Pods get addresses outside the Node's pod CIDR, so other nodes have no route to them.",
    restart_pod("Restart {pod}, so that it takes up the Node's range."),
)
POD_RANGE_SHARED = Reason(
    "PodRangeShared",
    "Another node has the same pod CIDR as this one.",
    "Drain and delete one of the Nodes, and let it register again with a range of its own.",
)
RANGE_OVERLAPS_NODE = Reason(
    "RangeOverlapsNode",
    "The pod range covers the node's own address.",
    "Give the cluster a pod range clear of {network:the node network}.",
)
LEASES_UNWRITABLE = Reason(
    "LeasesUnwritable",
    "host-local cannot record a new pod's IP address, because its directory is read-only, immutable or "
    "full. It only warns if the disk is nearly full.",
    "Free space and inodes on the file system of {directory:the lease directory}. If it is read-only, look "
    "in the kernel's log for disk errors, and mount it read-write again. If it is immutable, "
    "clear that with chattr.",
)
RANGE_COVERS_PEERS = Reason(
    "RangeCoversPeers",
    "The address range in the CNI config includes other nodes' pod CIDRs, so pods here may get their "
    "addresses. It only warns, unless most of those CIDRs are known to be in use.",
    "Give {file:that config} this node's pod CIDR alone, or set it aside if it is a leftover. Then "
    "re-create the pods it served.",
)


def _require_host_local(context: Context) -> None:
    if not uses_host_local(context.main):
        raise Done(skipped(f"{context.main.plugin.type} is not known to take pod addresses from host-local"))


def _require_ranges(context: Context) -> None:
    _require_host_local(context)
    if not context.cni.range_sets:
        raise Done(skipped("the ranges from which host-local gives out pod addresses are not known"))


def free_addresses(context: Context) -> Result:
    """host-local has a free address in each range set. It warns when few are left."""
    main = context.main
    wants_pod_cidr = main.plugin.type == "calico" and "usepodcidr" in str(main.plugin.get("ipam")).lower()
    if wants_pod_cidr and uses_host_local(main) and not context.node.pod_cidrs:
        return POD_CIDR_MISSING.failed(
            "the config takes the node's pod CIDR, and the Node has none", subject=[], podCIDRs=[]
        )
    _require_ranges(context)
    directory, names = hostlocal.lease_directory(main), leases(context)
    warning = None
    for ranges in context.cni.range_sets:
        size = sum(ip_range.size for ip_range in ranges)
        if len(names) < size * _NEARLY_FULL:
            continue
        addresses = [ip_address(name) for name in names if is_address(name)]
        used = sum(any(ip_range.holds(address) for ip_range in ranges) for address in addresses)
        subnets = listed(ip_range.subnet for ip_range in ranges)
        evidence: Json = {"directory": directory, "leases": used, "addresses": size}
        crictl = "k3s crictl" if remedies.is_k3s(context) else "crictl"
        cure = on_node(_RELEASE_LEAKED.replace("CRICTL", crictl), directory)
        if used >= size:
            reason = ADDRESSES_EXHAUSTED.about(directory=directory).then(cure)
            return reason.failed(
                f"every address in {subnets} is leased in {directory}",
                subject=[subnets, directory],
                **evidence,
            )
        if used >= size * _NEARLY_FULL:
            reason = ADDRESSES_LOW.about(directory=directory).then(cure)
            warning = reason.warned(f"few addresses are left in {subnets}", **evidence)
    return warning or passed(
        f"addresses are free in {listed(ip_range.subnet for ip_range in context.cni.ranges())}"
    )


def lease_storage(context: Context) -> Result:
    """host-local can write a lease: its directory is writable, and has space and inodes.

    host-local records each new pod's address in a file of its own.
    """
    _require_host_local(context)
    directory = hostlocal.lease_directory(context.main)
    state = context.host.storage(directory)
    if state == "immutable":
        return _immutable(directory, _nearest_existing(context, directory))
    # For each new pod host-local also rewrites last_reserved_ip.N, so that file must not be immutable either.
    for index in range(len(context.cni.range_sets)):
        record = f"{directory}/last_reserved_ip.{index}"
        if if_recorded(partial(_is_immutable, context, record), False):
            return _immutable(directory, record)
    if state == "writable":
        return passed(f"a new pod's address can be recorded in {directory}")
    existing = _nearest_existing(context, directory)
    if state == "read-only":
        words = "Look in the kernel's log for disk errors. If it has none, mount the file system read-write."
        reason = LEASES_UNWRITABLE.with_remedy(words, remedies.remount(existing, "rw"))
    else:
        words = filled("Free space and inodes on the file system of {}.", directory)
        reason = LEASES_UNWRITABLE.with_remedy(words, on_node("df -h -- {0} && df -i -- {0}", existing))
    grade = reason.warned if state == "nearly full" else reason.failed
    return grade(
        f"the file system of {directory} is {state}",
        subject=[directory, state],
        directory=directory,
        state=state,
    )


def _is_immutable(context: Context, path: str) -> bool:
    return context.host.storage(path) == "immutable"


def _immutable(directory: str, path: str) -> Result:
    reason = LEASES_UNWRITABLE.with_remedy(
        "Clear the attribute, and look for what set it.", on_node("chattr -i -a {}", path)
    )
    return reason.failed(
        f"{path} is immutable, so host-local cannot write a lease",
        subject=[path, "immutable"],
        directory=directory,
        state="immutable",
    )


def _nearest_existing(context: Context, directory: str) -> str:
    """Returns the lease directory, or its nearest parent if host-local has not created it yet."""
    with contextlib.suppress(Unreadable):
        while not context.host.stat(directory) and posixpath.dirname(directory) != directory:
            directory = posixpath.dirname(directory)
    return directory


def lease_records(context: Context) -> Result:
    """Warns if running pods have no host-local lease.

    A running pod whose lease is gone will one day share its address with a new pod.
    """
    _require_ranges(context)
    directory, names = hostlocal.lease_directory(context.main), leases(context)
    # A bridge's carrier alone does not show that pods run, because a new bridge has carrier before it has a
    # port.
    link = None if names else context.bridge
    bridged_pods = link and link.carrier and context.host.port_count(link.name)
    # host-local starts again from the first address when its directory is lost, so only the first few
    # addresses are checked.
    for ip_range in context.cni.ranges():
        for ip in (
            str(type(ip_range.gateway)(number))
            for number in range(ip_range.first, min(ip_range.first + 3, ip_range.last + 1))
        ):
            if ip in names or not ip_range.holds(ip_address(ip)):
                continue
            route = context.host.route(ip)
            own_route = route.length == ip_range.subnet.max_prefixlen and any(
                context.is_pod_link(h.link) for h in route.live_hops
            )
            if own_route or bridged_pods:
                return LEASES_FORGOTTEN.about(directory=directory).warned(
                    f"a running pod has no lease in {directory}", directory=directory
                )
    return passed("no running pod was found whose address is missing from host-local's records")


def pod_range(context: Context) -> Result:
    """Pods get their addresses from the Node's pod CIDR.

    With many CNIs other nodes route only that CIDR here, so a pod outside it cannot be reached.
    """
    _require_ranges(context)
    for cidr in (ip_network(text, strict=False) for text in context.node.pod_cidrs):
        ranges = [ip_range for ip_range in context.cni.ranges() if ip_range.subnet.version == cidr.version]
        if ranges and not any(ip_range.subnet.overlaps(cidr) for ip_range in ranges):
            message = f"pods get addresses from {ranges[0].subnet}, but the Node's pod CIDR is {cidr}"
            return POD_RANGE_MISMATCH.failed(
                message, subject=[ranges[0].subnet, cidr], range=str(ranges[0].subnet), podCIDR=str(cidr)
            )
    return passed("pod addresses come from the Node's pod CIDR")


def range_overlap(context: Context) -> Result:
    """No sampled peer has this node's pod CIDR, and the pod range covers nothing else that the node needs."""
    _require_ranges(context)
    node, ranges = context.node, context.cni.ranges()
    covered = _covers_node(context)
    if covered and covered.grade is Grade.FAIL:
        return covered
    own = [ip_network(text, strict=False) for text in node.pod_cidrs]
    own = [cidr for cidr in own if any(ip_range.subnet.overlaps(cidr) for ip_range in ranges)]
    rivals = {
        peer.name: text
        for peer in context.serving_peers()
        for text in peer.pod_cidrs
        if any(cidr.overlaps(ip_network(text, strict=False)) for cidr in own)
    }
    if rivals:
        confirm(context, list(rivals))
        message = f"{listed(rivals)} has this node's pod CIDR too"
        columns = "custom-columns=NAME:metadata.name,RANGES:spec.podCIDRs"
        show = remedies.show_nodes(sorted((node.name, *rivals)), columns)
        return POD_RANGE_SHARED.then(show).failed(
            message, subject=[*rivals], podCIDRs=list(node.pod_cidrs), peers=rivals
        )
    return covered or passed("no peer has the same pod CIDR as this node")


def _covers_node(context: Context) -> Result | None:
    # Of the addresses in the Node's status, only those on an interface that is not for pods are compared with
    # the pod range. Some clouds list a pod interface's address too, or go on listing one that is gone.
    held = [address for address in context.held_addresses() if not context.is_pod_link(address.link)]
    for ip_range in context.cni.ranges():
        for address in held:
            # If the pods' bridge and the node's uplink have the same subnet, the kernel routes it to only one
            # of them, so the probe fails. A partial overlap makes only some addresses clash, and warns.
            same_subnet = context.cni.bridge and ip_interface(address.cidr).network == ip_range.subnet
            if same_subnet or ip_range.holds(ip_address(address.ip)):
                reason = RANGE_OVERLAPS_NODE.about(network=ip_interface(address.cidr).network)
                grade = reason.failed if same_subnet else reason.warned
                return grade(
                    f"the pod range {ip_range.subnet} covers the node's own address {address.ip}",
                    subject=[ip_range.subnet, address.ip],
                    range=str(ip_range.subnet),
                    address=address.ip,
                )
    return None


def range_width(context: Context) -> Result:
    """The config's pod range does not cover the peers' pod CIDRs.

    A CNI config written for a single machine often has the cluster's whole range, and so gives out other
    nodes' pod addresses.
    """
    _require_ranges(context)
    bridge = context.cni.bridge
    if not context.node or not context.cni.routed_by_reference_plugin:
        return skipped("this applies only to a Node whose pods are routed by the plugin bridge or ptp")
    peers = [peer for peer in context.serving_peers() if context.of_family(peer.pod_cidrs)]
    covered = {
        peer.name: (ip_range.subnet, cidr)
        for peer in peers
        for cidr in context.of_family(peer.pod_cidrs)
        for ip_range in context.cni.ranges(context.family)
        if _covers(context, ip_range, cidr)
    }
    # A bridge with an uplink joins the pods of all nodes in one subnet, so a wide range is intended there.
    if not covered or (bridge and context.host.bridge_uplinks(bridge)):
        return passed("this node does not give its pods addresses that belong to another node")
    confirm(context, list(covered))
    # Nodes are given pod CIDRs even if their CNI ignores them, so a peer's CIDR counts only with a sign that
    # it is in use.
    hides_a_cni = not context.main.caller and hidden_networks(context)
    in_use = [cidr for _, cidr in covered.values() if hides_a_cni or _is_routed_away(context, cidr)]
    file, (subnet, _) = context.main.network.file, next(iter(covered.values()))
    reason = RANGE_COVERS_PEERS.about(file=file).then(remedies.set_aside(file) if hides_a_cni else "")
    grade = reason.failed if len(in_use) * 2 > len(peers) else reason.warned
    message = f"{file} gives pods {subnet}, which covers the pod CIDR of {listed(covered)}"
    lost = {name: cidr for name, (_, cidr) in covered.items()}
    return with_peers(grade(message, subject=[file, subnet, *sorted(lost)], file=file, lost=lost), lost=lost)


def _covers(context: Context, ip_range: Range, text: str) -> bool:
    cidr, bridge = ip_network(text, strict=False), context.cni.bridge
    if ip_range.subnet.prefixlen >= cidr.prefixlen or not ip_range.subnet.overlaps(cidr):
        return False
    if ip_range.first <= int(cidr.broadcast_address) and int(cidr.network_address) <= ip_range.last:
        return True
    # A pod behind a bridge looks for every address of its subnet on that bridge, so it misses a peer's pods
    # in that subnet unless the node answers for them. With proxy ARP or proxy NDP on, it may do so.
    proxy = "net/ipv4/conf/{}/proxy_arp" if cidr.version == 4 else "net/ipv6/conf/{}/proxy_ndp"
    names = [proxy.format(link) for link in ("all", context.bridge_or_default)]
    return bool(bridge) and if_recorded(lambda: all(context.host.sysctl(name) != "1" for name in names), True)


def _is_routed_away(context: Context, cidr: str) -> bool:
    route = context.host.route(address_in(cidr))
    return route.length == ip_network(cidr, strict=False).prefixlen and any(hop.gateway for hop in route.hops)


BUILTINS = {
    "lease-storage": lease_storage,
    "range-width": range_width,
    "free-addresses": free_addresses,
    "lease-records": lease_records,
    "pod-range": pod_range,
    "range-overlap": range_overlap,
}
