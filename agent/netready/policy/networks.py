"""The labels and taints of secondary networks. They need no slot in the budget.

    the network's condition is True          set its label
    it is False, and a probe still fails     remove the label
    it is Unknown, or about to turn True     leave the label as it is
    the node is new and still NotReady       never remove it

Its taint, if it asks for one, follows the table in taints.py.
"""

from collections.abc import Set

from netready.model import Json
from netready.policy.conditions import Judgement
from netready.policy.taint_table import network_taints
from netready.policy.taints import WANTED, move_for
from netready.profiles.settings import Settings


def labels(had: Set[str], judgement: Judgement, settings: Settings) -> list[str]:
    def is_labelled(key: str) -> bool:
        has_failed = judgement.fails(key) and not judgement.awaits_kubelet
        undecided = judgement.status(key) in ("False", "Unknown") and not has_failed
        return judgement.status(key) == "True" or (undecided and key in had)

    return [network.key for network in settings.networks if is_labelled(network.key)]


def taints(node: Json, judgement: Judgement, settings: Settings) -> list[str]:
    return [taint.key for taint in network_taints(settings) if move_for(taint, node, judgement) in WANTED]
