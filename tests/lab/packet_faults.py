"""Ways to break a node that only packets show, and healthy states that look like them.

Each takes a node, and returns a context manager that mends it on leaving.
"""

import contextlib

from lab.canary import dropping, firewall

_FROM_PODS = "ip saddr 10.244.0.0/16"


@contextlib.contextmanager
def together(managers):
    with contextlib.ExitStack() as stack:
        for manager in managers:
            stack.enter_context(manager)
        yield


def _filtering(node, hook, *rules):
    return firewall(node, "; ".join([f"type filter hook {hook} priority -10", *rules]))


def forwards_nothing(node):
    return dropping(node, "forward", "")


def rejects_what_it_should_forward(node):
    return _filtering(node, "forward", "reject")


def pods_reach_nothing(node):
    return dropping(node, "prerouting", f"ip saddr {node.pod_cidrs[4]}")


def cannot_probe_its_pods(node):
    return dropping(node, "output", f"ip daddr {node.pod_cidrs[4]} tcp flags syn")


def loses_tcp(node):
    """As with a fault of checksum offloading: UDP and pings pass."""
    return dropping(node, "forward", "meta l4proto tcp")


def loses_large_packets(node):
    return dropping(node, "forward", "meta length > 1300")


def lets_nobody_in(node):
    own = node.pod_cidrs[4]
    return dropping(node, "forward", f"ct state new ip saddr != {own} ip daddr {own}")


def lets_nobody_out(node):
    own = node.pod_cidrs[4]
    return dropping(node, "forward", f"ct state new ip saddr {own} ip daddr != {own}")


def loses(node, percent):
    return dropping(node, "forward", f"numgen random mod 1000 < {round(percent * 10)}")


def loses_dns_queries(node):
    return dropping(node, "forward", f"ip saddr {node.pod_cidrs[4]} udp dport 53")


def cuts_off(node, address):
    return dropping(node, "forward", f"ip saddr {address}", f"ip daddr {address}")


def cuts_off_all_pods_but(node, *addresses):
    own, spared = node.pod_cidrs[4], ", ".join(map(str, (node.pod_cidrs[4][1], *addresses)))
    return dropping(node, "forward", f"ip saddr {own} ip saddr != {{ {spared} }}")


def apart(side, others):
    """Pods on one side do not reach those on the other."""
    ranges = ", ".join(str(node.pod_cidrs[4]) for node in others)
    return together(dropping(node, "forward", f"ip daddr {{ {ranges} }}") for node in side)


def clamps_to_a_small_mtu(node):
    return _filtering(
        node, "forward", "tcp flags syn tcp option maxseg size set 1260", "meta length > 1400 drop"
    )


def admits_only_high_tcp_ports_and_dns(node):
    """As terraform-aws-eks's security group does between nodes."""
    allowed = ("ct state established", "tcp dport 1025-65535", "th dport 53")
    return _filtering(node, "forward", *(f"{one} accept" for one in allowed), f"{_FROM_PODS} drop")


def runs_ufw(node):
    allowed = (
        "ct state established",
        "iif lo",
        "meta l4proto icmp",
        "tcp dport { 22, 10250 }",
        "udp dport 8472",
    )
    return _filtering(node, "input", *(f"{one} accept" for one in allowed), "drop")


def opens_no_connection_to(node, others):
    """Neither its pods nor the node itself does, so to this node the others look dead."""
    far = ", ".join(str(one) for other in others for one in (other.pod_cidrs[4], other.addresses[4]))
    return dropping(
        node, "postrouting", f"tcp flags syn ct state new ip saddr != {{ {far} }} ip daddr {{ {far} }}"
    )
