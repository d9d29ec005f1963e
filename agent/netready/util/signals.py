"""Lets a long-running command stop in good order."""

import asyncio
import signal


def cancel_on_signals() -> None:
    """Makes SIGTERM and SIGINT cancel the current task."""
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
