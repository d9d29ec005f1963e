"""Two replicas of the controller, of which one acts."""

import pytest

from lab.controller import LEASE
from lab.waiting import wait_for


@pytest.mark.unforked
def test_the_second_replica_takes_over_from_one_that_stops(lab):
    here, there = lab.add_nodes(2)
    first = lab.start_controller(here).wait_until_leading()
    holder = lab.api.get(LEASE)["spec"]["holderIdentity"]
    second = lab.start_controller(there)
    assert first.stop() == 0
    second.wait_until_leading()
    assert lab.api.get(LEASE)["spec"]["holderIdentity"] not in ("", holder)
    assert "trying again" not in first.log()


@pytest.mark.unforked
def test_a_replica_on_the_same_node_waits_for_the_port(lab):
    (node,) = lab.add_nodes(1)
    first = lab.start_controller(node).wait_until_leading()
    second = lab.start_controller(node)
    wait_for(lambda: "standing by" in second.log(), "the second replica to wait", explain=second.log)
    assert first.stop() == 0
    second.wait_until_leading()
