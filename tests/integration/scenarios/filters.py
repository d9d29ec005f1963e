"""Firewalls and IPsec policies that leave pod traffic alone, and so must draw no hint."""

from ipaddress import ip_network

from integration.scenarios.table import Healthy
from lab.controlplane import SERVICE_CIDRS
from lab.networks import FLANNEL_VXLAN, KIND
from lab.node import CLUSTER_CIDRS

PODS = CLUSTER_CIDRS[4]
# With what kube-proxy adds to the same chains.
DOCKER = f"""*nat
:KUBE-SERVICES -
:KUBE-MARK-MASQ -
-A PREROUTING -m comment --comment "kubernetes service portals" -j KUBE-SERVICES
-A KUBE-SERVICES ! -s {PODS} -d 10.96.0.1/32 -p tcp --dport 443 -j KUBE-MARK-MASQ
-A KUBE-MARK-MASQ -j MARK --or-mark 0x4000
COMMIT
*filter
:FORWARD DROP
:DOCKER-USER -
:KUBE-FORWARD -
-A FORWARD -j KUBE-FORWARD
-A FORWARD -j DOCKER-USER
-A FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A FORWARD -i docker0 -j ACCEPT
-A DOCKER-USER -j RETURN
-A KUBE-FORWARD -m conntrack --ctstate INVALID -j DROP
-A KUBE-FORWARD -m mark --mark 0x4000/0x4000 -j ACCEPT
-A KUBE-FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
COMMIT
"""
MASQUERADE = f"""*nat
:FLANNEL-POSTRTG -
-A POSTROUTING -j FLANNEL-POSTRTG
-A FLANNEL-POSTRTG -s {PODS} -d {PODS} -j RETURN
-A FLANNEL-POSTRTG -s {PODS} ! -d 224.0.0.0/4 -j MASQUERADE
COMMIT
"""


def flannel_accepts(network):
    rules = (f"-A FLANNEL-FWD {side} {network} -j ACCEPT" for side in ("-s", "-d"))
    return filters(":FLANNEL-FWD -", "-A FORWARD -j FLANNEL-FWD", *rules)


def filters(*lines):
    return "\n".join(["*filter", *lines, "COMMIT", ""])


def iptables(*texts, backend="nft"):
    def load(scene):
        for text in texts:
            scene.node.run(f"iptables-{backend}-restore --noflush", input=text)

    return load


def nft(hook, *rules):
    chain = f"chain guard {{ type filter hook {hook} priority 10; policy drop; {'; '.join(rules)}; }}"
    return lambda scene: scene.node.run("nft --file -", input=f"table inet host {{ {chain}; }}")


def require_esp(to):
    def add(scene):
        ends = f"src {scene.node.addresses[4]} dst {scene.peer.addresses[4]}"
        scene.node.ip(f"xfrm policy add src {PODS} dst {to} dir out tmpl {ends} proto esp mode tunnel")

    return add


def filter_tunnel(verdict):
    def attach(scene):
        scene.node.run("tc qdisc add dev flannel.1 clsact")
        scene.node.run(f"tc filter add dev flannel.1 egress pref 7 bpf da bytecode '1,6 0 0 {verdict}'")

    return attach


def dial_a_service_with_no_default_route(scene):
    service, pod = ip_network(SERVICE_CIDRS[4])[9], scene.peer.runtime.add_pod()
    scene.node.ip("route delete default", f"route add {SERVICE_CIDRS[4]} dev eth0")
    scene.node.run(f"iptables-nft -t nat -A OUTPUT -d {service} -j DNAT --to {pod.addresses[4]}")
    with scene.node.namespace.socket(4) as client, pod.namespace.socket(4) as server:
        server.bind(("", 5300))
        server.settimeout(30)
        client.sendto(b"hello", (str(service), 5300))
        assert server.recv(16) == b"hello"


def unhindered(name, mutation):
    return Healthy(name, FLANNEL_VXLAN, mutation, silent=True, covers=("H50",))


ROWS = [
    Healthy(
        "a Service is dialled with no default route", KIND, dial_a_service_with_no_default_route, silent=True
    ),
    unhindered(
        "pings and spare ports are dropped",
        iptables(
            filters("-A INPUT -p icmp -j DROP", "-A INPUT -p udp -m multiport --dports 111,4789,8285 -j DROP")
        ),
    ),
    unhindered(
        "FORWARD is DROP, and flannel accepts later", iptables(DOCKER, flannel_accepts(PODS), MASQUERADE)
    ),
    unhindered(
        "a match that cannot be judged lets pods through",
        iptables(filters(":FORWARD DROP", "-A FORWARD -m addrtype --dst-type UNICAST -j ACCEPT")),
    ),
    unhindered(
        "nftables lets in only what the node needs",
        nft("input", "ct state established,related accept", "udp dport { 53, 8000-9000 } accept"),
    ),
    unhindered("an IPsec policy is for another site", require_esp("10.99.4.0/24")),
    unhindered("a filter on the tunnel passes everything", filter_tunnel(0)),
]
