"""Faults from public bug reports that only packets show, on a flannel VXLAN node.

Each is a context manager that breaks one node, and mends it on leaving.
"""

from contextlib import contextmanager

from integration.scenarios.field import FLANNEL
from integration.scenarios.filters import DOCKER, filters, flannel_accepts
from lab import packet_faults
from lab.canary import dropping
from lab.controlplane import SERVICE_IP
from lab.networks import FLANNEL_VXLAN
from lab.node import CLUSTER_CIDRS

PODS = CLUSTER_CIDRS[4]


@contextmanager
def _iptables(node, *texts):
    for text in texts:
        node.run("iptables-nft-restore --noflush", input=text)
    try:
        yield
    finally:
        node.run("iptables-nft-restore", input="*nat\nCOMMIT\n" + filters(":INPUT ACCEPT", ":FORWARD ACCEPT"))


@contextmanager
def _commands(node, breaking, mending):
    for command in breaking:
        node.run(command)
    try:
        yield
    finally:
        for command in mending:
            node.run(command)


@contextmanager
def _annotated(node, values):
    node.object.patch({"metadata": {"annotations": values}})
    try:
        yield
    finally:
        node.object.patch({"metadata": {"annotations": FLANNEL_VXLAN.annotations(node)}})


def docker_sets_forward_to_drop(_, node):
    return _iptables(node, DOCKER)


def flannel_forwards_another_network(_, node):
    return _iptables(node, DOCKER, flannel_accepts("10.245.0.0/16"))


def flannel_accepts_after_dockers_drop(_, node):
    """The healthy twin of the two above."""
    return _iptables(node, DOCKER, flannel_accepts(PODS))


def ufw_lets_in_tcp_only(_, node):
    return _iptables(node, filters(":INPUT DROP", "-A INPUT -p tcp -j ACCEPT", "-A INPUT -p icmp -j ACCEPT"))


def a_firewall_lets_in_only_the_tunnel_and_tcp(_, node):
    """The healthy twin of the one above."""
    rules = ("-A INPUT -p tcp -j ACCEPT", "-A INPUT -p udp --dport 8472 -j ACCEPT")
    return _iptables(node, filters(":INPUT DROP", *rules))


@contextmanager
def the_masquerade_rule_is_lost(_, node):
    node.run("nft flush table ip masquerade-pods")
    try:
        yield
    finally:
        node.masquerade_pods()


def the_uplinks_mtu_is_under_the_tunnels(_, node):
    return _commands(node, ["ip link set eth0 mtu 1320"], ["ip link set eth0 mtu 1500"])


@contextmanager
def flannel_on_etcd_loses_its_routes(cluster, node):
    with _annotated(node, dict.fromkeys(FLANNEL_VXLAN.annotations(node))):
        node.ip(*(f"route delete {peer.pod_cidrs[4]}" for peer in cluster.peers(node)))
        try:
            yield
        finally:
            # The routes alone. To restore the whole node would also mend its part in another node's fault.
            node.ip(*(FLANNEL_VXLAN.route(peer, 4) for peer in cluster.peers(node)))


@contextmanager
def the_public_ip_is_an_old_address(cluster, node):
    old, mac = cluster.switch.subnets[4][77], FLANNEL_VXLAN.vtep_mac(node, 4)

    def lead_peers_to(address):
        for peer in cluster.peers(node):
            peer.run(f"bridge fdb replace {mac} dev flannel.1 dst {address} permanent")

    with _annotated(node, {f"{FLANNEL}/public-ip": str(old)}):
        lead_peers_to(old)
        try:
            yield
        finally:
            lead_peers_to(node.addresses[4])


@contextmanager
def the_tunnel_is_on_another_port(cluster, node):
    tunnel = f"type vxlan id 1 local {node.addresses[4]} dev eth0 dstport 4789 nolearning"
    node.ip("link delete flannel.1", f"link add flannel.1 {tunnel}")
    cluster.restore(node)
    try:
        yield
    finally:
        node.ip("link delete flannel.1")
        cluster.restore(node)


def an_ipsec_policy_is_left(cluster, node):
    ends = f"src {node.addresses[4]} dst {cluster.peers(node)[0].addresses[4]}"
    policy = f"ip xfrm policy add src {PODS} dst {PODS} dir out tmpl {ends} proto esp mode tunnel"
    return _commands(node, [policy], ["ip xfrm policy flush"])


@contextmanager
def replies_come_by_a_second_nic_under_strict_rp_filter(cluster, node):
    """The second interface is on the same switch, and peers have learnt its MAC for the node's address."""
    mac, peers = f"02:00:00:00:01:{node.port:02x}", cluster.peers(node)
    node.ip(f"link add eth1 link eth0 address {mac} up type macvlan", "address add 192.0.2.1/32 dev eth1")
    node.sysctl("net.ipv4.conf.all.rp_filter", 1)
    for peer in peers:
        peer.ip(f"neighbour replace {node.addresses[4]} lladdr {mac} dev eth0")
    try:
        yield
    finally:
        for peer in peers:
            peer.ip(f"neighbour delete {node.addresses[4]} dev eth0")
        node.sysctl("net.ipv4.conf.all.rp_filter", 0)
        node.ip("link delete eth1")


def a_bpf_filter_on_the_tunnel_drops(_, node):
    drop = "tc filter add dev flannel.1 egress bpf da bytecode '1,6 0 0 2'"
    return _commands(
        node, ["tc qdisc add dev flannel.1 clsact", drop], ["tc qdisc delete dev flannel.1 clsact"]
    )


def on_the_node(fault, *arguments):
    """Adapts a fault that needs no cluster."""
    return lambda _, node: fault(node, *arguments)


def dns_queries_are_dropped(_, node):
    return packet_faults.loses_dns_queries(node)


def services_are_dead(_, node):
    return dropping(node, "prerouting", f"ct original ip daddr {SERVICE_IP}")


@contextmanager
def kube_proxy_cannot_write_rules(cluster, node):
    """The Services that it knows keep working, so it takes a new one for kube-proxy to fall behind."""
    services, spec = "/api/v1/namespaces/default/services", {"ports": [{"port": 80}]}
    with node.proxy_cannot_write_rules():
        cluster.api.create(services, {"metadata": {"name": f"new-{node.name}"}, "spec": spec})
        yield
    # kube-proxy would try again only after half a minute, or at the next change.
    cluster.api.delete(f"{services}/new-{node.name}")


@contextmanager
def the_bridge_skips_netfilter(_, node):
    node.sysctl("net.bridge.bridge-nf-call-iptables", 0)
    try:
        yield
    finally:
        node.sysctl("net.bridge.bridge-nf-call-iptables", 1)
