import asyncio

import pytest

from netready.host.cache import ReadCache
from netready.host.facts import Pace, Pending, Unreadable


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
    cache = ReadCache(table)

    def total():
        return cache.derive_all(
            lambda: sum(cache.derive(n, lambda n=n: runs.append(n) or cache.ask((n,))) for n in "ab")
        )

    assert total() == 3
    table.values["b"] = 5
    cache.notice(["a"])
    cache.refresh()
    assert (total(), table.reads, runs) == (3, ["a", "b", "a"], ["a", "b"])
    cache.refresh(everything=True)
    assert (total(), runs) == (6, ["a", "b", "b"])


def test_a_failed_read_is_unreadable_until_it_works():
    table = Table()
    cache = ReadCache(table)
    with pytest.raises(Unreadable):
        cache.ask(("a",))
    table.values["a"] = 1
    cache.notice(["a"])
    cache.refresh()
    assert cache.ask(("a",)) == 1


@pytest.mark.parametrize(
    ("error", "reason", "tracebacks"),
    [
        (TypeError("hunter2"), "ProbeError", 1),
        (PermissionError(13, "Permission denied"), "ReadFailed", 0),
        (ValueError("not an address"), "ReadFailed", 0),
        (Unreadable("NotMounted", "it is not mounted"), "NotMounted", 0),
    ],
)
def test_only_a_bug_in_a_read_is_logged_and_only_once(caplog, error, reason, tracebacks):
    class Broken(Table):
        def read(self, key, topics):
            raise error.with_traceback(None)

    cache = ReadCache(Broken())
    for _ in range(4):
        with pytest.raises(Unreadable) as raised:
            cache.ask(("a",))
        assert raised.value.reason == reason
        cache.refresh(everything=True)
    logged = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert len(logged) == tracebacks
    assert all("TypeError" in text and __file__ in text and "hunter2" not in text for text in logged)


def test_a_slow_read_is_pending_then_answered_and_stops_when_nobody_asks():
    async def scenario():
        answered = asyncio.Event()
        cache = ReadCache(Table(slow=7), answered.set)

        def work():
            try:
                return cache.ask(("slow",), Pace.every(60)) if cache.given(("wanted",), True) else "unwanted"
            except Pending:
                return "pending"

        seen = [cache.derive_all(work)]
        await answered.wait()
        seen.append(cache.derive_all(work))
        cache.put(("wanted",), False)
        seen.append(cache.derive_all(work))
        await asyncio.sleep(0)
        return seen, len(asyncio.all_tasks())

    assert asyncio.run(scenario()) == (["pending", 7, "unwanted"], 1)


def test_an_event_during_a_first_slow_read_has_it_made_again():
    class Overtaken(Table):
        async def fetch(self, key, topics):
            value = self.read(key, topics)
            if value == "old":
                self.values["slow"] = "new"
                self.cache.notice(["slow"])
            return value

    async def scenario():
        answered, table = asyncio.Event(), Overtaken(slow="old")
        cache = table.cache = ReadCache(table, answered.set)
        with pytest.raises(Pending):
            cache.ask(("slow",), Pace.every(3600))
        async with asyncio.timeout(30):
            while cache.recorded().get(("slow",)) != "new":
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
        cache = ReadCache(Messy())
        with pytest.raises(Pending):
            cache.ask(("slow",), Pace.every(3600))
        await asyncio.sleep(0)
        await asyncio.wait_for(cache.close(), 30)
        return len(asyncio.all_tasks())

    assert asyncio.run(scenario()) == 1
