"""The kernel's switches and tables."""

import contextlib
import os
from dataclasses import dataclass

from integration.scenarios.printed import as_printed
from integration.scenarios.table import POLLING, Fault, Healthy, StatedFault
from lab import linux, sandbox
from lab.cluster import DUAL_STACK
from lab.networks import KIND, KIND_BRIDGE
from lab.node import CLUSTER_CIDRS
from lab.truth import Outcome
from netready.host.linux.procfs import O_PATH

LIMIT = 1000


class WithTables:
    """The tables' limits belong to the whole machine, so the agent is shown files in their place."""

    measured = False

    def launch(self, scene, start):
        def inside():
            # /proc/net is a link into each process's own directory, so another link has to cover it.
            link = sandbox.scratch() / "net"
            link.symlink_to(scene.node.path("/tables/net"))
            source, target = (os.open(path, O_PATH | os.O_NOFOLLOW) for path in (link, "/proc/net"))
            linux.bind(f"/proc/self/fd/{source}", f"/proc/self/fd/{target}")
            os.close(source)
            os.close(target)
            return start()

        binds = {
            "/proc/sys/net/netfilter": scene.node.path("/tables/netfilter"),
            "/proc/sys/net/ipv4/neigh": scene.node.path("/tables/neigh"),
        }
        return scene.node.namespace.call(inside, binds)


@dataclass(frozen=True, kw_only=True)
class TableRisk(WithTables, Healthy):
    pass


@dataclass(frozen=True, kw_only=True)
class TableFault(WithTables, StatedFault):
    pass


def fill(connections=0, neighbours=0):
    def write(scene):
        scene.node.write("/tables/netfilter/nf_conntrack_max", f"{LIMIT}\n")
        scene.node.write("/tables/netfilter/nf_conntrack_count", f"{connections}\n")
        scene.node.write("/tables/neigh/default/gc_thresh3", f"{LIMIT}\n")
        scene.node.write("/tables/net/stat/arp_cache", f"entries  allocs\n{neighbours:08x} 00000000\n")

    return write


def disable_ipv6(link):
    return lambda scene: scene.node.sysctl(f"net.ipv6.conf.{link}.disable_ipv6", 1)


def bypass_netfilter(scene):
    # Without br_netfilter there is no switch, and the effect is the same.
    with contextlib.suppress(FileNotFoundError):
        scene.node.sysctl("net.bridge.bridge-nf-call-iptables", 0)


def drop_all_but_pods(scene):
    chain = f"type filter hook forward priority 0; policy drop; ip saddr {CLUSTER_CIDRS[4]} accept;"
    scene.node.run("nft --file -", input=f"table ip filter {{ chain forward {{ {chain} }}; }}")


ROWS = [
    TableFault(
        "the conntrack table is full",
        KIND,
        fill(connections=LIMIT - 1),
        given=fill(),
        config=POLLING,
        truth=Outcome.NO_TRAFFIC,
        condition="KernelReady",
        reason="ConntrackFull",
        repair=fill(),
        covers=("36",),
    ),
    TableRisk(
        "the conntrack table is nearly full",
        KIND,
        fill(connections=950, neighbours=800),
        warning="ConntrackNearlyFull",
        silent=True,
    ),
    TableRisk(
        "the neighbour table is full",
        KIND,
        fill(connections=800, neighbours=LIMIT),
        warning="NeighbourTableFull",
        silent=True,
        repair=fill(),
        covers=("37",),
    ),
    Fault(
        "new links get no IPv6, and pods want it",
        KIND,
        disable_ipv6("default"),
        families=DUAL_STACK,
        config=POLLING,
        truth=Outcome.NO_POD,
        condition="KernelReady",
        reason="IPv6Disabled",
        repair=as_printed,
        covers=("56",),
    ),
    Healthy("IPv6 is off, and pods do without", KIND, disable_ipv6("all"), silent=True),
    Healthy(
        "bridged traffic bypasses netfilter",
        KIND_BRIDGE,
        bypass_netfilter,
        warning="BridgeNetfilterOff",
        covers=("19",),
    ),
    Healthy("ptp needs no bridge netfilter", KIND, bypass_netfilter, silent=True, covers=("H22",)),
    Healthy(
        "the forward chain drops all but pod traffic", KIND, drop_all_but_pods, silent=True, covers=("H20",)
    ),
]
