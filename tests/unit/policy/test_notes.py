"""Warnings and past faults, at the default timing: what is published, and how many writes that takes."""

import pytest

from netready import names
from netready.engine.formats import SettingsFormat
from netready.model import Findings, Outcome, failed, warned
from netready.names import POD_NETWORK_READY, Condition
from netready.policy.conditions import judge
from netready.policy.notes import Published, encode_notes, outline, resume_notes, to_publish
from netready.policy.resuming import resume
from unit.support import RESULTS, at, node_object

ROUTES = Condition.ROUTES
LOW = warned("AddressesLow", "237 of 253 are used", "Free some.", used=237, body="a daemon's secret")
LOST = failed("RouteLost", "it is gone", "Put it back.")
FINE = RESULTS["pass"]


class Story:
    def __init__(self, judgement=None):
        self.judgement = judgement or judge(
            resume(node_object(), "boot", SettingsFormat(), at(0)), self._of(FINE), SettingsFormat(), at(0)
        )
        self.writes = 0

    @staticmethod
    def _of(result):
        return Findings((Outcome("probe", ROUTES, result),))

    @property
    def published(self):
        return to_publish(self.judgement.notes)

    def play(self, *steps):
        for seconds, result in steps:
            before = outline(self.published)
            self.judgement = judge(self.judgement, self._of(result), SettingsFormat(), at(seconds))
            self.writes += outline(self.published) != before
        return self

    def restarted(self, seconds, boot="boot"):
        node = node_object()
        node["metadata"]["annotations"] = {names.FINDINGS_ANNOTATION: encode_notes(self.published)}
        node["metadata"]["annotations"][names.BOOT_ID_ANNOTATION] = "boot"
        return Story(resume(node, boot, SettingsFormat(), at(seconds)))

    def message(self, condition):
        return self.judgement.verdicts[condition].message


def test_a_warning_is_published_once_it_has_lasted_and_outlasts_its_cause():
    story = Story().play((1, LOW), (10.9, LOW))
    assert (story.published.current, story.judgement.due) == ((), 11)

    (note,) = story.play((11, LOW)).published.current
    assert (note.remedy, note.evidence) == ("Free some.", {"used": "237"})
    assert story.message(ROUTES) == "warning (AddressesLow): 237 of 253 are used"
    assert story.message(POD_NETWORK_READY).endswith("; warning: AddressesLow")

    assert story.play((20, FINE), (24.9, FINE)).published.current == (note,)
    assert story.play((25, FINE)).published == Published()
    assert story.message(ROUTES) == "no probe finds a fault"


@pytest.mark.parametrize("result", [LOW, LOST], ids=["warning", "failure"])
@pytest.mark.parametrize("period", [1, 4, 12, 30])
def test_an_hour_of_flapping_takes_few_writes(result, period):
    steps = ((second, result if second // period % 2 else FINE) for second in range(1, 3600))
    assert Story().play(*steps).writes <= 8


def test_a_warning_that_changes_its_words_every_second_is_soon_written_only_every_five_minutes():
    steps = ((second, warned("AddressesLow", f"{second} are used")) for second in range(1, 3600))
    assert Story().play(*steps).writes == 15


def test_flapping_that_never_ripened_is_counted_and_pushes_no_real_fault_out():
    story = Story().play((1, LOST), (11, LOST), (12, FINE), (17, FINE))
    for start in range(100, 2100, 100):
        story.play((start, LOST), (start + 2, FINE), (start + 3, LOST), (start + 4, FINE), (start + 50, FINE))

    blips, fault = story.published.past
    assert (blips.lasted, blips.times, fault.lasted, fault.times) == (False, 40, True, 1)
    assert fault.since < fault.until < blips.since < blips.until


@pytest.mark.parametrize("restarts", [False, True])
def test_the_history_names_the_fault_and_not_its_half_finished_repair(restarts):
    story = Story().play((1, failed("FirstSign", "it may be gone")), (5, LOST), (11, LOST))
    if restarts:
        story = story.restarted(20)
    (note,) = story.play((100, failed("PacketLoss", "some is lost"))).published.current
    assert note.reason == "PacketLoss"

    (fault,) = story.play((101, FINE), (106, FINE), (200, FINE)).published.past
    assert (fault.reason, fault.message, fault.since) == ("RouteLost", "it is gone", note.since)


def test_only_the_last_three_faults_are_kept():
    story = Story()
    for start in range(1000, 6000, 1000):
        lost = failed("RouteLost", str(start))
        story.play((start, lost), (start + 10, lost), (start + 11, FINE), (start + 16, FINE))
    assert [note.message for note in story.published.past] == ["5000", "4000", "3000"]


@pytest.mark.parametrize("result", [LOW, LOST], ids=["warning", "failure"])
def test_a_restart_changes_nothing(result):
    story = Story().play((1, LOST), (2, FINE), (7, FINE), (100, result), (110, result))

    later = story.restarted(200).play((200, RESULTS["pending"]), (201, result))

    assert (later.published, later.writes) == (story.published, 0)
    assert len(later.published.past) == 1


def test_a_reboot_that_repairs_the_node_leaves_its_fault_as_the_last_one():
    starting = failed("CniStarting", "not yet")
    rebooted = Story().play((1, LOST), (11, LOST)).restarted(100, "another boot")

    rebooted.play((100, FINE), (105, FINE), (106, starting), (130, starting), (131, FINE), (150, FINE))

    assert [note.reason for note in rebooted.published.past] == ["RouteLost"]
    rebooted.play((300, starting), (301, FINE), (350, FINE))
    assert [note.reason for note in rebooted.published.past] == ["CniStarting", "RouteLost"]


def test_the_counts_grow_when_more_probes_flap_than_are_kept():
    judgement = Story().judgement
    for start in range(100, 2100, 100):
        for second, result in ((start, LOST), (start + 1, FINE), (start + 50, FINE)):
            findings = Findings(tuple(Outcome(name, ROUTES, result) for name in "abcde"))
            judgement = judge(judgement, findings, SettingsFormat(), at(second))
    assert [note.times for note in judgement.notes.past] == [20, 20, 20]


def test_the_annotation_stays_small_and_keeps_the_failure():
    wordy = [Outcome(f"vendor/{n}", ROUTES, warned("Wordy", "w" * 1000, "r" * 1000)) for n in range(50)]
    findings = Findings((*wordy, Outcome("probe", ROUTES, LOST)))
    judgement = judge(
        resume(node_object(), "boot", SettingsFormat(), at(0)), findings, SettingsFormat(), at(0)
    )

    published = to_publish(judgement.notes)

    assert published.current[0].reason == "RouteLost"
    assert 4000 < len(encode_notes(published)) < 9000


@pytest.mark.parametrize("text", ["", "[", '{"current":[{"probe":1}]}', "[" * 100_000])
def test_a_spoilt_annotation_is_no_history(text):
    node = {"metadata": {"annotations": {names.FINDINGS_ANNOTATION: text}}}
    assert resume_notes(node).past == ()
