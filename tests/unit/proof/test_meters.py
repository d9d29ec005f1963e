"""A path's state under random loss, with the surveyor's rounds and bursts on a fake clock."""

import random

import pytest

from netready.proof.agent import meters
from netready.proof.agent.meters import PathMeter
from netready.proof.pod.orders import Dialled


class Path:
    def __init__(self, monkeypatch, seed):
        self.now, self.meter, self._draw = 0.0, PathMeter(5), random.Random(seed)
        monkeypatch.setattr(meters.time, "monotonic", lambda: self.now)
        self.run(10, loss=0)
        assert self.meter.state == "ok"

    def _tries(self, count, loss, data, carries_large):
        connected = sum(self._draw.random() > 1 - (1 - loss) ** 2 for _ in range(count))
        resent = sum(self._draw.random() < loss for _ in range(connected * data))
        segments = round(2 * connected + 1.5 * (count - connected)) + connected * data + resent
        completed = connected * (carries_large or not data)
        return Dialled(count, connected, 0, completed, 0, segments, count - connected + resent)

    def _measure(self, exchanges, handshakes, loss, carries_large):
        began, results = (
            self.now,
            [self._tries(n, loss, data, carries_large) for n, data in ((exchanges, 1), (handshakes, 0))],
        )
        self.now += 0.9 if any(one.completed < one.tries for one in results) else 0.01
        self.meter.add(*results, began)

    def run(self, seconds, loss, carries_large=True):
        """Returns the time at which each state was first seen."""
        began, seen = self.now, {}
        for number in range(round(seconds / 2.5)):
            self.now = max(self.now, began + number * 2.5)
            tries = (number % 2, 1 - number % 2) if self.meter.state == "ok" else (1, 4)
            self._measure(*tries, loss, carries_large)
            seen.setdefault(self.meter.state, self.now - began)
            for _ in range(10):
                if self.meter.in_doubt:
                    self._measure(4, 28, loss, carries_large)
                    seen.setdefault(self.meter.state, self.now - began)
        return seen


@pytest.mark.parametrize("seed", range(10))
def test_slight_loss_for_an_hour_never_counts_as_heavy(monkeypatch, seed):
    assert set(Path(monkeypatch, seed).run(3600, loss=0.005)) <= {"ok", "lossy"}


@pytest.mark.parametrize(
    ("loss", "state", "shares"), [(0.05, "lossy", (3, 5, 10)), (0.2, "very-lossy", (10, 20, 30))]
)
@pytest.mark.parametrize("seed", range(10))
def test_loss_is_found_and_measured_and_so_is_its_end(monkeypatch, seed, loss, state, shares):
    path = Path(monkeypatch, seed)
    assert state in path.run(300, loss)
    assert path.meter.loss in shares or path.meter.state == "ok"
    assert path.run(30, loss=0)["ok"] < 10


@pytest.mark.parametrize(
    ("fault", "state"), [({"loss": 1}, "dead"), ({"loss": 0, "carries_large": False}, "no-large")]
)
def test_a_dead_path_goes_straight_to_its_state_and_back(monkeypatch, fault, state):
    path = Path(monkeypatch, 0)
    seen = path.run(60, **fault)
    assert (list(seen), seen[state] < 5) == (["ok", state], True)
    assert set(path.run(10, loss=0)) - {state} == {"ok"}


@pytest.mark.parametrize("has_worked", [True, False])
def test_the_round_that_spans_a_repair_does_not_make_the_path_lossy(monkeypatch, has_worked):
    path = Path(monkeypatch, 0)
    if not has_worked:
        path.meter = PathMeter(5)
    assert "dead" in path.run(60, loss=1)

    # Each try's first SYN was lost before the repair, and the kernel's repeat got through after it.
    path.meter.add(Dialled(1, 1, 0, 1, 0, 4, 1), Dialled(4, 4, 0, 4, 0, 14, 4), path.now)

    assert (path.meter.state, path.meter.loss) == ("dead", 0)
    seen = path.run(10, loss=0)
    assert (set(seen) - {"dead"}, seen["ok"] < 1) == ({"ok"}, True)


@pytest.mark.parametrize("loss", [0.2, 0.5, 0.7, 0.9])
@pytest.mark.parametrize("seed", range(10))
def test_a_dead_path_that_comes_back_with_heavy_loss_is_lossy_and_never_ok(monkeypatch, seed, loss):
    path = Path(monkeypatch, seed)
    path.run(60, loss=1)
    seen = path.run(900, loss)
    assert "very-lossy" in seen and "ok" not in seen
