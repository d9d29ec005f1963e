"""Policy rules, and the route to the node's own pods."""

from integration.scenarios.printed import as_printed
from integration.scenarios.table import Fault, Healthy, add_pod
from lab.cluster import DUAL_STACK
from lab.networks import FLANNEL_HOST_GW, KIND, KIND_BRIDGE
from lab.node import CLUSTER_CIDRS
from lab.truth import Outcome


def ip(*commands, version=4):
    """Commands may name the node's `{gateway}` and `{pods}`."""

    def run(scene):
        names = {"gateway": scene.node.gateways[version], "pods": scene.node.pod_cidrs[version]}
        lines = "".join(f"{command.format(**names)}\n" for command in commands)
        scene.node.run(f"ip -{version} -batch -", input=lines)

    return run


def misrouted(name, network, mutation, reason, **more):
    return Fault(
        name,
        network,
        mutation,
        truth=Outcome.NO_TRAFFIC,
        condition="RoutesReady",
        reason=reason,
        repair=as_printed,
        **more,
    )


VPN_TABLE = "route add default via {gateway} table 52"
# Until a rule has been added, the kernel may not consult them at all.
ANY_RULE = "rule add priority 9 fwmark 0x200 lookup 2004"

ROWS = [
    misrouted(
        "a VPN's rule comes before main",
        KIND,
        ip(VPN_TABLE, "rule add priority 5270 lookup 52"),
        "PodTrafficDiverted",
        covers=("29",),
    ),
    Healthy(
        "a VPN's rule leaves specific routes to main",
        KIND,
        ip(
            VPN_TABLE,
            "rule add priority 5260 lookup main suppress_prefixlength 0",
            "rule add priority 5270 not fwmark 1 lookup 52",
        ),
        silent=True,
    ),
    misrouted(
        "a rule diverts what pods send",
        FLANNEL_HOST_GW,
        ip(VPN_TABLE, "rule add priority 100 from {pods} lookup 52"),
        "PeerRoutesMissing",
        given=add_pod,
        covers=("29",),
    ),
    Healthy(
        "a rule diverts only what pods send out of the cluster",
        FLANNEL_HOST_GW,
        ip(
            VPN_TABLE,
            f"rule add priority 90 to {CLUSTER_CIDRS[4]} lookup main",
            "rule add priority 100 from {pods} lookup 52",
        ),
        given=add_pod,
        silent=True,
    ),
    misrouted(
        "the main rule is lost",
        KIND,
        ip("rule delete priority 32766"),
        "LookupRuleMissing",
        given=ip(ANY_RULE),
        cuts_off_api=True,
        covers=("30",),
    ),
    # Over IPv4 the agent's own port would go with it.
    misrouted(
        "the IPv6 local rule is lost",
        KIND,
        ip("rule delete priority 0", "neighbour flush all", version=6),
        "LookupRuleMissing",
        given=ip(ANY_RULE, version=6),
        families=DUAL_STACK,
        covers=("30",),
    ),
    Healthy(
        "a rule is gone that the kernel was not consulting",
        KIND,
        ip("rule delete priority 0", version=6),
        families=DUAL_STACK,
        silent=True,
    ),
    Healthy(
        "the local rule has moved to 100",
        KIND,
        ip("rule add priority 100 lookup local", "rule delete priority 0"),
        silent=True,
        covers=("H12",),
    ),
    misrouted(
        "the route to cni0 is lost",
        KIND_BRIDGE,
        ip("route delete {pods}"),
        "PodRouteMissing",
        given=add_pod,
        covers=("73",),
    ),
    Healthy(
        "blackholes cover the node's block and the cluster's",
        KIND,
        ip("route add blackhole {pods}", f"route add blackhole {CLUSTER_CIDRS[4]}"),
        silent=True,
        covers=("H6",),
    ),
]
