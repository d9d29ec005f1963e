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


def test_an_event_during_a_first_slow_read_has_it_made_again():
    class Overtaken(Table):
        async def fetch(self, key, topics):
            value = self.read(key, topics)
            if value == "old":
                self.values["slow"] = "new"
                self.memo.notice(["slow"])
            return value

    async def scenario():
        answered, table = asyncio.Event(), Overtaken(slow="old")
        memo = table.memo = Memo(table, answered.set)
        with pytest.raises(Pending):
            memo.ask(("slow",), Pace.every(3600))
        async with asyncio.timeout(30):
            while memo.recorded().get(("slow",)) != "new":
                await answered.wait()
                answered.clear()
        return table.reads

    assert asyncio.run(scenario()) == ["slow", "slow"]


def test_closing_ends_a_slow_read_whose_clean_up_fails():
    class Messy(Table):
        async def fetch(self, key, topics):
            try:
                await asyncio.sleep(3600)
            finally:
                self.read(key, topics)

    async def scenario():
        memo = Memo(Messy())
        with pytest.raises(Pending):
            memo.ask(("slow",), Pace.every(3600))
        await asyncio.sleep(0)
        await asyncio.wait_for(memo.close(), 30)
        return len(asyncio.all_tasks())

    assert asyncio.run(scenario()) == 1
