"""On an agent's PYTHONPATH: publishing counts as stalled within seconds, and sticks while a file exists."""

import asyncio
import os

from netready.daemon import agent
from netready.kube import pacing, publisher, writer

agent._PUBLISHING_STALLED_AFTER = 3.0
publisher._LONGEST_SLEEP = 0.2
pacing.RETRY = pacing.Backoff(0.2, longest=0.2)
_write = writer.NodeWriter.write


async def _sticky_write(*arguments):
    while os.path.exists(os.environ["STICK_FILE"]):  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.05)
    await _write(*arguments)


writer.NodeWriter.write = _sticky_write
