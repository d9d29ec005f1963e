"""The bridge that joins the nodes to each other and to the control plane."""

import itertools
from ipaddress import ip_network

from lab import netns
from lab.process import run

_serials = itertools.count()


class Switch:
    """Port 1 is the bridge itself: the nodes' default gateway, and the API server's address."""

    def __init__(self):
        serial = next(_serials)
        self.name = f"lab{serial}"
        self.subnets = {4: ip_network(f"172.20.{serial}.0/24"), 6: ip_network(f"fd00:20:0:{serial}::/64")}
        self.gateways = self.addresses(1)
        # With forwarding off here, a packet that falls through to a node's default route is lost.
        netns.set_sysctls(netns.BASELINE)
        _ip(
            f"link add {self.name} address {_mac(1)} type bridge mcast_snooping 0",
            *self.address_commands(1, self.name),
            f"link set {self.name} up",
        )

    def addresses(self, port, families=(4, 6)):
        return {version: self.subnets[version][port] for version in families}

    def address_commands(self, port, link, families=(4, 6)):
        return [
            f"address replace {address}/{self.subnets[version].prefixlen} dev {link}"
            for version, address in self.addresses(port, families).items()
        ]

    def plug(self, namespace, port):
        """Give a namespace an eth0. Its MAC follows the port, so that reuse leaves no stale neighbour."""
        link = f"{self.name}p{port}"
        _ip(
            f"link add {link} type veth peer name eth0 address {_mac(port)} netns {namespace.path}",
            f"link set {link} master {self.name} up",
        )

    def configure(self, namespace, port, families):
        """Bring up lo and eth0, with addresses and default routes. Harmless to repeat."""
        namespace.ip(
            "link set lo up",
            "link set eth0 up",
            *self.address_commands(port, "eth0", families),
            *(f"route replace default via {self.gateways[version]} dev eth0" for version in families),
        )

    def set_carrier(self, port, present):
        _ip(f"link set {self.name}p{port} {'up' if present else 'down'}")

    def unplug(self, port):
        run("ip", "link", "delete", f"{self.name}p{port}", check=False)

    def close(self):
        _ip(f"link delete {self.name}")


def _mac(port):
    return f"02:00:00:00:00:{port:02x}"


def _ip(*commands):
    run("ip", "-batch", "-", input="\n".join(commands) + "\n")
