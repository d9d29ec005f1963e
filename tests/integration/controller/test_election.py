"""Two replicas of the controller, of which one acts."""

from lab.controller import LEASE


def test_the_second_replica_takes_over_from_one_that_stops(lab):
    here, there = lab.add_nodes(2)
    first = lab.start_controller(here).wait_until_leading()
    holder = lab.api.get(LEASE)["spec"]["holderIdentity"]
    second = lab.start_controller(there)
    assert first.stop() == 0
    second.wait_until_leading()
    assert lab.api.get(LEASE)["spec"]["holderIdentity"] not in ("", holder)
    assert "trying again" not in first.log()
