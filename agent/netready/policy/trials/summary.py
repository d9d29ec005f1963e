"""Puts a trial pod's result into words."""

from collections.abc import Mapping

from netready.host.trial import NOBODY_REACHED, Phase, TrialResult
from netready.model import NEW_POD_CUT_OFF
from netready.util.text import listed

ASKED_FOR = "asked for"


def of_result(result: TrialResult, peers: Mapping[str, str], is_cut_off: bool) -> tuple[Phase, str, str]:
    """Its phase, message and reason. `peers` has the name of each address that it was told to try."""
    whole = {peer.address for peer in result.peers if peer.small and peer.large}
    small = {peer.address for peer in result.peers if peer.small}
    outcomes = {"its node": result.node}
    if result.service is not None:
        outcomes["a Service"] = result.service
    for address, name in peers.items():
        label = f"{name} at full size" if address in small - whole else name
        outcomes[label] = outcomes.get(label, True) and address in whole
    reached, missed = ([name for name in outcomes if outcomes[name] is wanted] for wanted in (True, False))
    message = f"the trial pod got a network, and reached {listed(reached) or 'nobody'}"
    if reached and missed:
        message += f", but not {listed(missed)}"
    if is_cut_off:
        return "failed", message, NEW_POD_CUT_OFF
    if not missed:
        return "passed", message, ""
    return "inconclusive", message, "" if result.left_the_node else NOBODY_REACHED
