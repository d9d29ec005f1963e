"""An overruling holds for one finding, and ends when the probe finds something else."""

import pytest

from netready.engine.overruling import applied
from netready.model import Findings, Grade, Outcome, failed
from netready.names import Condition
from netready.probes.node.links import LINK_DOWN, LINK_MISSING
from netready.proof.reports import Overruled
from netready.proof.trial.overruling import ProbesOnTrial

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
