"""An overruling holds for one finding, and ends when the probe finds something else."""

import json

import pytest

from netready.engine.overruling import applied
from netready.host.facts import Address, Hop, Link, Route
from netready.model import Findings, Grade, Node, Outcome, failed
from netready.names import Condition
from netready.probes.node.links import LINK_DOWN, LINK_MISSING
from netready.proof.reports import Overruled
from netready.proof.trial.overruling import ProbesOnTrial
from netready.testing import FakeHost, run_profile

MISSING = LINK_MISSING.failed("the link cni0 does not exist", subject=["cni0"])


def is_overruled(result, finding):
    result = applied("acme/link", result, [Overruled("acme/link", finding, "noon")])
    return (result.grade, result.overruled_at) == (Grade.WARN, "noon")


@pytest.mark.parametrize(
    ("later", "holds"),
    [
        (LINK_MISSING.failed("there is no link cni0", subject=["cni0"]), True),
        (LINK_MISSING.failed(MISSING.message, subject=["cni1"]), False),
        (LINK_DOWN.failed(MISSING.message, subject=["cni0"]), False),
    ],
)
def test_a_finding_is_its_reason_and_subject_however_it_is_worded(later, holds):
    assert is_overruled(later, MISSING.digest) == holds


def test_a_vendors_finding_is_told_apart_by_its_message():
    finding = failed("Down", "port 1 is down", tries=1).digest
    assert is_overruled(failed("Down", "port 1 is down", tries=2), finding)
    assert not is_overruled(failed("Down", "port 2 is down", tries=1), finding)


def test_an_overruling_that_an_earlier_release_stored_holds_for_the_same_finding_only():
    stored = "a3a14fde"
    assert is_overruled(MISSING, stored)
    assert not is_overruled(LINK_MISSING.failed("the link cni1 does not exist", subject=["cni1"]), stored)

    # After a restart, the trial's state may see the failure before the engine knows of the overruling.
    probes = ProbesOnTrial([Overruled("acme/link", stored, "noon")])
    probes.review(Findings((Outcome("acme/link", Condition.INTERFACES, MISSING, overruled_by="pod"),)), 0)
    assert (list(probes.overruled), probes.failing) == (["acme/link"], {})


def result_of(tmp_path, probe, host):
    profile = tmp_path / "acme.yaml"
    probes = [{"name": "it", "condition": "RoutesReady", **probe}]
    profile.write_text(
        json.dumps({"apiVersion": "netready/v1", "kind": "Profile", "name": "acme", "probes": probes})
    )
    (result,) = run_profile(profile, host).values()
    assert result.grade is Grade.FAIL, result
    return result


def node(number):
    return Node(f"n{number}", addresses=(f"10.0.0.{number}",), pod_cidrs=(f"10.244.{number}.0/24",))


def host_with(peers, routed=(), files=None):
    return FakeHost(
        links=[Link("eth0")],
        addresses=[Address("eth0", "10.0.0.100/24")],
        routes=[Route("unicast", f"10.244.{n}.0/24", hops=(Hop("eth0", f"10.0.0.{n}"),)) for n in routed],
        files=files,
        node=node(100),
        peers=map(node, peers),
    )


def losing_peers(tmp_path, *routed):
    return result_of(tmp_path, {"peerRoutes": {}}, host_with(range(1, 9), routed))


@pytest.mark.parametrize(("routed", "holds"), [((7, 8), True), ((8,), False), ((6, 8), False)])
def test_an_overruling_ends_when_other_peers_are_lost_than_the_message_has_room_for(tmp_path, routed, holds):
    first, later = losing_peers(tmp_path, 7, 8), losing_peers(tmp_path, *routed)
    assert later.message == first.message
    assert is_overruled(later, first.digest) == holds


def test_an_overruling_ends_when_a_wide_range_covers_more_peers(tmp_path):
    ipam = {"type": "host-local", "subnet": "10.244.0.0/16"}
    config = {"cniVersion": "1.0.0", "name": "pods", "type": "bridge", "isGateway": True, "ipam": ipam}
    files = {"/etc/cni/net.d/10-pods.conf": json.dumps(config)}
    first, later = (
        result_of(tmp_path, {"builtin": "range-width"}, host_with(peers, peers, files))
        for peers in (range(1, 7), range(1, 9))
    )
    assert later.message == first.message
    assert not is_overruled(later, first.digest)


def test_an_earlier_releases_overruling_of_lost_peers_holds_until_more_are_lost(tmp_path):
    def review(result):
        result = applied("acme/it", result, probes.overruled.values())
        probes.review(Findings((Outcome("acme/it", Condition.ROUTES, result, overruled_by="peers"),)), 0)
        return result.grade, list(probes.overruled), list(probes.failing)

    # Release 0.1.0 gives this digest for the same node.
    probes = ProbesOnTrial([Overruled("acme/it", "1ba43284", "noon")])
    for _ in range(2):
        assert review(losing_peers(tmp_path, 7, 8)) == (Grade.WARN, ["acme/it"], [])
    assert review(losing_peers(tmp_path, 8)) == (Grade.FAIL, [], ["acme/it"])
