"""Waiting on conditions instead of on the clock."""

import time

DEADLINE = 60


def wait_for(condition, what="the condition", timeout=DEADLINE, explain=None, every=0.1):
    """Poll until `condition()` is truthy, and return that. `explain()` adds detail to a timeout."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            detail = f"\n{explain()}" if explain else ""
            raise TimeoutError(f"waited {timeout} s for {what}{detail}")
        time.sleep(pause)
        pause = min(pause * 1.5, every)
    return value


def holds(condition, what="the condition", seconds=1.0):
    """Fail if `condition()` is ever falsy during the next few seconds."""
    deadline = time.monotonic() + seconds
    while condition():
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
    raise AssertionError(f"expected throughout {seconds} s: {what}")
