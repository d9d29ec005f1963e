"""The text report follows a result's typed fields, and not its evidence."""

from msgspec.structs import replace

from netready.engine.formats import SettingsFormat
from netready.model import PREREQUISITE_FAILED, Findings, Outcome, passed, unknown
from netready.policy.conditions import Judgement, judge
from netready.report import document, terminal
from unit.support import at, findings, judged


def text_of(result):
    seen = Findings((Outcome("acme/b", "netready/KernelReady", result),))
    return terminal.plain(terminal.lines(document.build("a", seen, Judgement()), verbose=True))


def test_a_blocked_probe_names_its_prerequisite():
    blocked = replace(unknown(PREREQUISITE_FAILED, "not judged"), blocked_by="acme/a")
    assert "acme/b: waits for acme/a\n" in text_of(blocked)


def test_a_vendors_evidence_is_not_taken_for_a_prerequisite():
    assert "acme/b: it is loaded\n" in text_of(passed("it is loaded", prerequisite="vxlan"))


def headline_after(before, seen):
    judgement = judge(before, seen, SettingsFormat(), at(100))
    report = document.build("a", seen, judgement)
    document.add_times(report, judgement, 101)
    return terminal.lines(report)[0].text


def test_the_headline_says_that_the_node_is_recovering():
    broken = judged(ROUTES="fail")
    assert "recovering" not in headline_after(broken, findings(ROUTES="fail"))
    assert headline_after(broken, findings(ROUTES="pass")) == (
        "a: recovering from Broken; no probe fails now, and the node turns ready in 4s"
    )


def test_the_headline_promises_no_recovery_while_another_condition_fails():
    broken = judged(ROUTES="fail", KERNEL="fail")
    for repaired in ("ROUTES", "KERNEL"):
        seen = findings(**{"ROUTES": "fail", "KERNEL": "fail", repaired: "pass"})
        assert "turns ready" not in headline_after(broken, seen)


def test_the_headline_promises_no_recovery_while_another_condition_is_about_to_fail():
    said = headline_after(judged(ROUTES="fail"), findings(ROUTES="pass", KERNEL="fail"))
    assert said == "a: recovering from Broken, but netready/KernelReady is about to turn False"


def test_a_hint_comes_before_the_conditions():
    report = document.build("a", findings(ROUTES="fail"), judged(ROUTES="fail"))
    report["hints"] = [{"message": "the firewall drops it", "rule": "-P INPUT DROP", "remedy": "Allow it."}]
    text = terminal.plain(terminal.lines(report))
    assert text.index("Hint     the firewall") < text.index("netready/RoutesReady")
