"""How many pods the real scheduler binds to a broken node, with and without the soft taint."""

from bench.gauges import show
from lab.agent import DEFAULTS
from lab.networks import FLANNEL_VXLAN
from lab.waiting import wait_for

CONFIGS = {"the default config": DEFAULTS, "taints.soft: false": DEFAULTS | {"taints": {"soft": False}}}
FAULTS, LATER_PODS = 60, 4


def pods_lost(lab):
    for title, config in CONFIGS.items():
        nodes = lab.add_nodes(6, FLANNEL_VXLAN)
        lab.control_plane.start_scheduler()
        for agent in [lab.start_agent(node, config) for node in nodes]:
            agent.wait_until_ready()
        target = 0 if config is DEFAULTS else None
        lost = _stream_after_a_fault(lab, nodes[0], 100).count(nodes[0].name)
        show(f"{title}: after a fault, of 100", lost, "pods", at_most=target)
        show(f"{title}: 3 broken, budget 2, of 60", _over_budget(lab, nodes[:3]), "pods", at_most=target)
        lab.reset()


def first_pod(lab):
    """A pod made in the instant of a fault races the soft taint, and one fault cannot show the odds."""
    first = later = 0
    for _ in range(FAULTS):
        # A new cluster, because an agent stays suspicious for longer after each fault.
        node = lab.add_nodes(6, FLANNEL_VXLAN)[0]
        lab.control_plane.start_scheduler()
        lab.start_agent(node, DEFAULTS).wait_until_ready()
        placed = _stream_after_a_fault(lab, node, 1 + LATER_PODS)
        first += placed[:1].count(node.name)
        later += placed[1:].count(node.name)
        lab.reset()
    show(f"made in the instant of a fault, of {FAULTS}", first, "pods")
    show(f"made 0.2 to 0.8 s after it, of {FAULTS * LATER_PODS}", later, "pods", at_most=0)


def _cut_off(lab, node):
    node.ip(*(f"route flush {peer.pod_cidrs[4]}" for peer in lab.peers(node)))


def _stream_after_a_fault(lab, node, count):
    lab.stream_pods("warm-up", 6)
    _cut_off(lab, node)
    return lab.stream_pods("after", count)


def _over_budget(lab, broken):
    for node in broken:
        _cut_off(lab, node)
    wait_for(lambda: len(lab.slot_holders()) == 2, "two slots")
    for node in broken:
        node.object.wait_for_condition("PodNetworkReady", "False")
    return sum(name in {node.name for node in broken} for name in lab.stream_pods("over", 60))
