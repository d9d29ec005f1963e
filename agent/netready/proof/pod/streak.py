"""Turns single tries into a state that one lost packet does not change."""

from msgspec import Struct

from netready.proof.reports import State

MISSES_TO_LOSE = 4


class Streak(Struct):
    """How many times in a row a check has failed."""

    has_worked: bool = False
    misses: int = 0

    def record(self, worked: bool) -> None:
        self.has_worked |= worked
        self.misses = 0 if worked else self.misses + 1

    @property
    def state(self) -> State:
        return "lost" if self.misses >= MISSES_TO_LOSE else "ok" if self.has_worked else "trying"

    @property
    def working(self) -> bool:
        return self.has_worked and not self.misses

    @property
    def in_doubt(self) -> bool:
        return not self.working and self.state != "lost"
