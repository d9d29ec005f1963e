"""Reads that are slow, and the bounds on those that are stuck. Opening a FIFO blocks in the kernel."""

import asyncio
import os
import threading

import pytest

from netready.host import hangs
from netready.host.cache import ReadCache
from netready.host.facts import Late
from netready.host.linux import procfs


class Pipes:
    """A source whose key is a path, and whose answer is what is written there."""

    def __init__(self):
        self.changed = asyncio.Event()
        self.cache = ReadCache(self, self.changed.set)
        self.guard = hangs.HangGuard(self.cache.notice)

    def read(self, key, topics):
        def work(_):
            hangs.touch("", str(key[0]))
            return key[0].read_text()

        return self.guard.read(key, work, topics)

    async def next_change(self):
        await self.changed.wait()
        self.changed.clear()
        self.cache.refresh()


def test_a_slow_read_keeps_its_last_answer_and_then_gives_the_new_one(tmp_path, monkeypatch):
    monkeypatch.setattr(hangs, "HUNG_AFTER", 600)
    path = tmp_path / "file"

    async def scenario():
        source = Pipes()
        path.write_text("old")
        with monkeypatch.context() as patient:
            # This read must not be late, however busy the machine is.
            patient.setattr(hangs, "_SLICES", 3000)
            assert source.cache.ask((path,)) == "old"
        path.unlink()
        os.mkfifo(path)
        source.cache.refresh(everything=True)
        # The first late answer is only a reason to read again. The second stands.
        for text in ("out of date", "new"):
            assert (source.cache.ask((path,)), source.cache.waiting) == ("old", True)
            path.write_text(text)
            await source.next_change()
        assert (source.cache.ask((path,)), source.cache.waiting) == ("new", False)

    asyncio.run(scenario())


@pytest.mark.parametrize(("names_its_path", "most"), [(True, 4), (False, 32)], ids=["on a device", "in all"])
def test_stuck_threads_are_bounded(tmp_path, monkeypatch, names_its_path, most):
    monkeypatch.setattr(hangs, "_SLICES", 1)
    monkeypatch.setattr(hangs, "HUNG_AFTER", 600)
    release, entered = threading.Event(), []

    def stick(name):
        if names_its_path:
            hangs.touch(str(tmp_path), f"/{name}")
        entered.append(name)
        release.wait()

    async def scenario():
        guard = hangs.HangGuard(lambda _: None, procfs.devices)
        for name in range(50):
            with pytest.raises(Late):
                guard.read(name, lambda _, name=name: stick(name), set())
            # Each must be in its place before the next, however busy the machine is.
            while len(entered) < min(name + 1, most):  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    try:
        asyncio.run(scenario())
        assert len(entered) == most
    finally:
        release.set()
