"""Lets a long-running command stop in good order."""

import asyncio
import signal
import sys


def cancel_on_signals() -> None:
    """Makes SIGTERM and SIGINT cancel the current task."""
    task = asyncio.current_task()
    assert task
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":
        # asyncio has no add_signal_handler() on Windows. There, SIGBREAK also comes when the console shuts
        # down.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
    else:
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, task.cancel)
