"""One duty's failure costs only its own work."""

from netready.controller import duties
from netready.controller.fleet import Fleet
from netready.policy.damping import Now


def test_a_duty_that_raises_leaves_nothing_in_the_plan(monkeypatch):
    def broken(_, plan):
        plan.freed_slots.append("half done")
        raise KeyError

    monkeypatch.setattr(duties, "DUTIES", (broken, lambda _, plan: plan.freed_slots.append("whole")))
    failed = []
    assert duties.decide(Fleet(Now(0, 0)), failed.append).freed_slots == ["whole"]
    assert len(failed) == 1
