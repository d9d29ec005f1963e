"""The text report follows a result's typed fields, and not its evidence."""

from msgspec.structs import replace

from netready.model import PREREQUISITE_FAILED, Findings, Outcome, passed, unknown
from netready.policy.conditions import Judgement
from netready.report import document, terminal


def text_of(result):
    findings = Findings((Outcome("acme/b", "netready/KernelReady", result),))
    return terminal.plain(terminal.lines(document.build("a", findings, Judgement()), verbose=True))


def test_a_blocked_probe_names_its_prerequisite():
    blocked = replace(unknown(PREREQUISITE_FAILED, "not judged"), blocked_by="acme/a")
    assert "acme/b: waits for acme/a\n" in text_of(blocked)


def test_a_vendors_evidence_is_not_taken_for_a_prerequisite():
    assert "acme/b: it is loaded\n" in text_of(passed("it is loaded", prerequisite="vxlan"))
