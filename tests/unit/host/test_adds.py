"""The names are those that containerd leaves; tests/cluster has the real one."""

import asyncio
import shutil

import pytest

from netready.host import adds
from netready.host.adds import AddWatch
from netready.host.files import Files

LOOPBACK, NETWORK = f"cni-loopback-{'a' * 64}-lo", f"my-net-{'a' * 64}-eth0"
MARKER = f"last-{'f' * 64}-eth0"


def seen_after(root, steps, has_directory=True):
    """Each step makes (+) or removes (-) a file. What one more ADD that works is seen after."""
    results = root / "var/lib/cni/results"
    (results if has_directory else results.parent).mkdir(parents=True)
    seen = []

    async def play():
        watching = asyncio.create_task(AddWatch(Files(str(root)), seen.append).run())
        await asyncio.sleep(0.05)
        for step in steps:
            if callable(step):
                step(results)
                await asyncio.sleep(0.1)
            elif step[0] == "+":
                (results / step[1:]).touch()
            else:
                (results / step[1:]).unlink()
        await asyncio.sleep(0.1)
        before = len(seen)
        (results / MARKER).touch()
        async with asyncio.timeout(30):
            while len(seen) == before or seen[-1] != "worked":  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        watching.cancel()

    asyncio.run(play())
    return seen[:-1]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([f"+{LOOPBACK}", f"-{LOOPBACK}"], ["failed"]),
        ([f"+{LOOPBACK}", f"+{NETWORK}", f"-{LOOPBACK}", f"-{NETWORK}"], ["worked"]),
        ([f"+{NETWORK}", f"+{LOOPBACK}", f"-{NETWORK}", f"-{LOOPBACK}"], ["worked"]),
        (["+notes.txt", "-notes.txt"], []),
    ],
)
def test_the_end_of_an_add(tmp_path, steps, expected):
    assert seen_after(tmp_path, steps) == expected


def test_a_loopback_that_stays_alone_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr(adds, "HANGS_AFTER", 0)
    assert seen_after(tmp_path, [f"+{LOOPBACK}"]) == ["hangs"]


def test_the_directory_may_come_late_or_be_replaced(tmp_path):
    def make(results):
        results.mkdir()

    steps = [make, shutil.rmtree, make, f"+{LOOPBACK}", f"-{LOOPBACK}"]
    assert seen_after(tmp_path, steps, has_directory=False) == ["failed"]
