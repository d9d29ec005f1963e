"""The names are those that containerd leaves; tests/cluster has the real one."""

import asyncio
import shutil
import time

import pytest

from netready.host import hangs
from netready.host.linux import adds
from netready.host.linux.adds import AddWatch
from netready.host.linux.files import LinuxFiles

LOOPBACK, NETWORK = f"cni-loopback-{'a' * 64}-lo", f"my-net-{'a' * 64}-eth0"
# An ADD that fails, to mark the end of a test.
LAST = f"cni-loopback-{'f' * 64}-lo"


@pytest.fixture(autouse=True)
def patient_reads(monkeypatch):
    """The watch is then in place before the first step, however busy the machine is."""
    monkeypatch.setattr(hangs, "_SLICES", 3000)


def seen_after(root, steps, has_directory=True):
    """A step makes (+) or removes (-) a file, waits for one more report (!), or is a function."""
    results = root / "var/lib/cni/results"
    (results if has_directory else results.parent).mkdir(parents=True)
    seen = []

    async def play():
        reports = asyncio.Queue()
        watching = asyncio.create_task(AddWatch(LinuxFiles(str(root)), reports.put_nowait).run())
        await asyncio.sleep(0.05)
        for step in (*steps, f"+{LAST}", f"-{LAST}", "!"):
            if callable(step):
                step(results)
                await asyncio.sleep(0.05)
            elif step == "!":
                seen.append(await asyncio.wait_for(reports.get(), 30))
            elif step[0] == "+":
                (results / step[1:]).touch()
            else:
                (results / step[1:]).unlink()
        await asyncio.sleep(0.05)
        assert (seen.pop(), reports.empty()) == ("failed", True)
        watching.cancel()

    asyncio.run(play())
    return seen


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([f"+{LOOPBACK}", f"-{LOOPBACK}", "!"], ["failed"]),
        ([f"+{LOOPBACK}", f"+{NETWORK}", "!", f"-{LOOPBACK}", f"-{NETWORK}"], ["worked"]),
        ([f"+{NETWORK}", f"+{LOOPBACK}", "!", f"-{NETWORK}", f"-{LOOPBACK}"], ["worked"]),
        ([f"+{LOOPBACK}", f"+{NETWORK}", f"-{LOOPBACK}", f"-{NETWORK}", "!"], ["failed"]),
        (["+notes.txt", "-notes.txt"], []),
    ],
)
def test_the_end_of_an_add(tmp_path, steps, expected):
    assert seen_after(tmp_path, steps) == expected


def test_a_loopback_that_stays_alone_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr(adds, "HANGS_AFTER", 1)
    assert seen_after(tmp_path, [f"+{LOOPBACK}", "!", f"-{LOOPBACK}"]) == ["hangs"]


def test_the_directory_may_come_late_or_be_replaced(tmp_path):
    def make(results):
        results.mkdir()

    steps = [make, shutil.rmtree, make, f"+{LOOPBACK}", f"-{LOOPBACK}", "!"]
    assert seen_after(tmp_path, steps, has_directory=False) == ["failed"]


def test_a_slow_file_system_does_not_put_the_watch_off(tmp_path, monkeypatch):
    monkeypatch.setattr(hangs, "_SLICES", 1)
    monkeypatch.setattr(hangs, "HUNG_AFTER", 600)
    monkeypatch.setattr(adds, "_RETRY_AFTER", 600)
    results = tmp_path / "var/lib/cni/results"
    results.mkdir(parents=True)
    seen = []

    class SlowFiles(LinuxFiles):
        def located(self, *arguments):
            time.sleep(0.1)
            return super().located(*arguments)

    async def fail_adds_until_one_is_seen():
        watching = asyncio.create_task(AddWatch(SlowFiles(str(tmp_path)), seen.append).run())
        while not seen:
            (results / LOOPBACK).touch()
            (results / LOOPBACK).unlink()
            await asyncio.sleep(0.05)
        watching.cancel()

    asyncio.run(asyncio.wait_for(fail_adds_until_one_is_seen(), 30))
    assert set(seen) == {"failed"}
