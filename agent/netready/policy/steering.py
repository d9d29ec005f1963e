"""The soft taint, netready/suspect:PreferNoSchedule, which steers pods to other nodes while there are any.

It needs no slot in the budget: if every node has it, the scheduler places pods as if none had.

    the Node has a NoSchedule taint for a fault, or a start-up taint     none
    a probe fails now, or a pod's ADD has                                add, or keep
    the node is still suspect, or False and held back by the budget      keep, but do not add
    otherwise                                                            lift
"""

from netready.model import Json
from netready.names import Condition
from netready.policy.conditions import Judgement
from netready.policy.taint_table import is_steered
from netready.profiles.settings import Settings


def is_wanted(node: Json, judgement: Judgement, settings: Settings, gated: bool, may_add: bool) -> bool:
    if gated or not settings.taints.steers:
        return False
    if not is_steered(node, settings):
        return may_add and judgement.suspect
    at_fault = any(track.at_fault for track in judgement.tracks_of(Condition))
    return judgement.suspicion.active or at_fault or not judgement.answered
