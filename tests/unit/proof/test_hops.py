"""The other hops to a peer say where a dead path loses its packets."""

from netready.proof.agent.hops import OtherHops
from netready.proof.agent.meters import PathMeter
from netready.proof.agent.rounds import Round
from netready.proof.pod.orders import Dialled
from netready.proof.surveys import Target

PEER = Target("peer", "10.0.1.2", 20263)
WORKS, LOST = Dialled(tries=8, connected=8), Dialled(tries=8)


def test_a_repair_does_not_change_where_the_packets_were_lost():
    hops, path = OtherHops(lambda _: None), PathMeter(first_wait=0)

    def after_a_round(from_the_pod):
        hops.plan(planned := Round(), PEER, ["192.0.2.1"], path)
        path.add(Dialled(), from_the_pod, planned.began)
        for errands, result in ((planned.by_pod, from_the_pod), (planned.by_node, WORKS)):
            for _, take in errands:
                take(result)
        return hops.to(PEER, its_packets_arrive=False)

    assert not after_a_round(WORKS).blames_this_end
    during = after_a_round(LOST)
    assert during.blames_this_end
    assert (after_a_round(WORKS), path.state) == (during, "dead")
