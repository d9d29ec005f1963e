"""The node's own address and links."""

from integration.scenarios.table import Fault, Healthy
from lab.cluster import IPV6
from lab.networks import FLANNEL_VXLAN, KIND
from lab.truth import Outcome


def add_unused_links(scene):
    scene.node.ip(
        "link add docker0 type bridge",
        "address add 172.17.0.1/16 dev docker0",
        "link add eth1 type veth peer name eth2",
        "link set eth1 up",
    )


def remove_address(scene):
    scene.node.ip("address flush dev eth0 scope global")


ROWS = [
    Healthy("unused links are down", KIND, add_unused_links),
    Fault(
        "the uplink is down",
        KIND,
        lambda scene: scene.node.ip("link set eth0 down"),
        truth=Outcome.NO_TRAFFIC,
        condition="HostNetworkReady",
        reason="UplinkDown",
        names="eth0",
        cuts_off_api=True,
    ),
    Fault(
        "the cable is pulled",
        FLANNEL_VXLAN,
        lambda scene: scene.node.set_carrier(False),
        truth=Outcome.NO_TRAFFIC,
        condition="HostNetworkReady",
        reason="UplinkDown",
        names="eth0",
        repair=lambda scene: scene.node.set_carrier(True),
        cuts_off_api=True,
    ),
    Fault(
        "the node's address is gone",
        KIND,
        remove_address,
        truth=Outcome.NO_TRAFFIC,
        condition="HostNetworkReady",
        reason="NodeAddressMissing",
        cuts_off_api=True,
    ),
    Fault(
        "the node's IPv6 address is gone",
        KIND,
        remove_address,
        families=IPV6,
        truth=Outcome.NO_TRAFFIC,
        condition="HostNetworkReady",
        reason="NodeAddressMissing",
        cuts_off_api=True,
    ),
]
