"""The mirror into NetworkUnavailable, beside that condition's other writers."""

import pytest

from integration.faults import break_cni, mend_cni, wait_until_gated
from lab.waiting import holds, wait_for

MIRROR = {"mirrorNetworkUnavailable": True}
CLOSED, OPEN = ("True", "NetreadyPodNetworkNotReady"), ("False", "NetreadyPodNetworkReady")


def mirrored(node):
    found = node.object.conditions().get("NetworkUnavailable")
    return found and (found["status"], found["reason"])


def write(node, status, reason):
    node.object.patch_conditions({"type": "NetworkUnavailable", "status": status, "reason": reason})


def wait_for_mirror(node, wanted):
    wait_for(
        lambda: mirrored(node) == wanted,
        f"NetworkUnavailable to be {wanted}",
        explain=lambda: str(mirrored(node)),
    )


def test_it_follows_the_verdict_and_goes_when_switched_off(lab, node):
    agent = lab.start_agent(node, MIRROR)
    wait_for_mirror(node, OPEN)
    break_cni(node)
    wait_for_mirror(node, CLOSED)
    mend_cni(node)
    wait_for_mirror(node, OPEN)
    agent.configure({})
    wait_for_mirror(node, None)


@pytest.mark.parametrize(
    "theirs", [("False", "RouteCreated"), ("True", "NoRouteCreated"), ("True", "CalicoIsDown")]
)
def test_a_route_controllers_word_and_anyones_true_are_left_alone(lab, node, theirs):
    write(node, *theirs)
    lab.start_agent(node, MIRROR).wait_until_ready()
    assert mirrored(node) == theirs
    break_cni(node)
    wait_until_gated(node)
    assert mirrored(node) == theirs


def test_an_old_all_clear_is_overridden_but_a_writer_that_answers_back_wins(lab, node):
    flannels = ("False", "FlannelIsUp")
    write(node, *flannels)
    lab.start_agent(node, MIRROR).wait_until_ready()
    assert mirrored(node) == flannels
    break_cni(node)
    wait_for_mirror(node, CLOSED)
    write(node, *flannels)
    holds(lambda: mirrored(node) == flannels, "no fight")


def test_without_taints_it_still_keeps_to_the_budget(lab):
    first, second = lab.add_nodes(2)
    for node in (first, second):
        lab.start_agent(node, MIRROR | {"taints": {"enabled": False, "budget": 1}}).wait_until_ready()
        break_cni(node)
        node.object.wait_for_condition("PodNetworkReady", "False")
    assert (mirrored(first), mirrored(second)) == (CLOSED, OPEN)
    mend_cni(first)
    wait_for_mirror(second, CLOSED)
    assert (mirrored(first), first.object.taints(), second.object.taints()) == (OPEN, set(), set())
