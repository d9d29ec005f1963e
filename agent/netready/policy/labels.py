"""The label netready/pod-network=ready, which follows the taints.

a fault keeps pods off the node                  remove
the node is ready, or overridden                 set
undecided, and broken under a start-up taint     remove
undecided otherwise                              leave as it is

A new Node may come with our labels, and an autoscaler replaces one that loses them. So none is removed while
the node is NotReady, nor for a failure that has not lasted since.
"""

from netready import names
from netready.model import Json
from netready.policy import networks
from netready.policy.conditions import Judgement
from netready.policy.node import ours_in
from netready.profiles.settings import Settings


def decide(
    node: Json, judgement: Judgement, settings: Settings, closed: bool | None, starting: bool
) -> dict[str, str]:
    """All of our labels that the Node should have, those of secondary networks too."""
    had = ours_in(node, "labels").keys()
    if closed is None:
        is_broken = judgement.ready is False or (judgement.failing and not judgement.joining)
        is_open = names.POD_NETWORK_LABEL in had and not (
            starting and is_broken and not judgement.awaits_kubelet
        )
    else:
        is_open = not closed
    keys = [names.POD_NETWORK_LABEL] if is_open else []
    return dict.fromkeys(keys + networks.labels(had, judgement, settings), names.LABEL_READY)
