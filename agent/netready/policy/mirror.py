"""The opt-in mirror of PodNetworkReady into NetworkUnavailable.

That condition has other writers: route controllers overwrite any reason but their own, and CNIs set
it when they start and stop. So the mirror writes only where it will not start a fight:

    absent, or set by the mirror                      write
    False, set by a CNI                               write True only; stop for good if the CNI undoes it
    True, or set by a route controller                leave it
"""

from netready import names
from netready.model import Json, Verdict, condition_of
from netready.policy.conditions import Judgement
from netready.profiles.settings import Settings

CLOSED, OPEN = "NetreadyPodNetworkNotReady", "NetreadyPodNetworkReady"
_ROUTE_CONTROLLER = ("RouteCreated", "NoRouteCreated")


def published(node: Json) -> Json:
    return condition_of(node, names.NETWORK_UNAVAILABLE)


def is_ours(node: Json) -> bool:
    return published(node).get("reason") in (CLOSED, OPEN)


def is_closed(node: Json) -> bool:
    return published(node).get("reason") == CLOSED


def _may_write(node: Json, yielded: bool) -> bool:
    found = published(node)
    if not found or is_ours(node):
        return True
    return found.get("status") == "False" and found.get("reason") not in _ROUTE_CONTROLLER and not yielded


def wanted(node: Json, closed: bool | None, cause: str, yielded: bool) -> Verdict | None:
    """Returns the verdict to write, or None to leave the condition as it is."""
    if closed is None or not _may_write(node, yielded):
        return None
    if closed:
        return Verdict("True", CLOSED, cause)
    # A condition that another writer has already set to False needs no write.
    return Verdict("False", OPEN, "netready finds no fault") if is_ours(node) or not published(node) else None


def replaces_taints(node: Json, judgement: Judgement, settings: Settings) -> bool:
    """Whether taints are off and a fault should therefore set NetworkUnavailable and remove the label."""
    if settings.taints.enabled or judgement.ready is not False:
        return False
    return is_closed(node) or judgement.fails(*names.Condition)
