"""Waiting on conditions instead of on the clock."""

import time

DEADLINE = 60
# A long wait polls less and less often, up to this pause. The demo and the benchmarks time their waits, so
# only pytest raises it.
longest_pause = 0.1


def wait_for(condition, what="the condition", timeout=DEADLINE, explain=None, every=None):
    """Poll until `condition()` is truthy, and return that. `explain()` adds detail to a timeout."""
    started, pause = time.monotonic(), 0.01
    while not (value := condition()):
        if (waited := time.monotonic() - started) > timeout:
            detail = f"\n{explain()}" if explain else ""
            raise TimeoutError(f"waited {timeout} s for {what}{detail}")
        time.sleep(pause)
        pause = min(pause * 1.5, every or min(0.1 + waited / 25, longest_pause))
    return value


def holds(condition, what="the condition", seconds=1.0):
    """Fail if `condition()` is ever falsy during the next few seconds."""
    deadline = time.monotonic() + seconds
    while condition():
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
    raise AssertionError(f"expected throughout {seconds} s: {what}")
