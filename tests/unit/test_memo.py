import asyncio

import pytest

from netready.host.facts import Pace, Pending, Unreadable
from netready.host.memo import Memo


class Table:
    """A source whose every key is its own topic."""

    def __init__(self, **values):
        self.values = values
        self.reads = []

    def read(self, key, topics):
        topics.add(key[0])
        self.reads.append(key[0])
        return self.values[key[0]]

    async def fetch(self, key, topics):
        return self.read(key, topics)


def test_an_event_repeats_only_its_reads_and_only_changed_answers_repeat_work():
    table, runs = Table(a=1, b=2), []
    memo = Memo(table)

    def total():
        return memo.survey(
            lambda: sum(memo.derive(n, lambda n=n: runs.append(n) or memo.ask((n,))) for n in "ab")
        )

    assert total() == 3
    table.values["b"] = 5
    memo.notice(["a"])
    memo.refresh()
    assert (total(), table.reads, runs) == (3, ["a", "b", "a"], ["a", "b"])
    memo.refresh(everything=True)
    assert (total(), runs) == (6, ["a", "b", "b"])


def test_a_failed_read_is_unreadable_until_it_works():
    table = Table()
    memo = Memo(table)
    with pytest.raises(Unreadable):
        memo.ask(("a",))
    table.values["a"] = 1
    memo.notice(["a"])
    memo.refresh()
    assert memo.ask(("a",)) == 1


def test_a_slow_read_is_pending_then_answered_and_stops_when_nobody_asks():
    async def scenario():
        answered = asyncio.Event()
        memo = Memo(Table(slow=7), answered.set)

        def work():
            try:
                return memo.ask(("slow",), Pace.every(60)) if memo.given(("wanted",), True) else "unwanted"
            except Pending:
                return "pending"

        seen = [memo.survey(work)]
        await answered.wait()
        seen.append(memo.survey(work))
        memo.put(("wanted",), False)
        seen.append(memo.survey(work))
        await asyncio.sleep(0)
        return seen, len(asyncio.all_tasks())

    assert asyncio.run(scenario()) == (["pending", 7, "unwanted"], 1)
