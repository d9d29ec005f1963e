"""On an agent's PYTHONPATH, shifts that process's wall clock by the seconds written in a file."""

import os
import time

_time_ns = time.time_ns


def _shifted_ns():
    with open(os.environ["CHAOS_CLOCK_FILE"]) as file:
        return _time_ns() + int(file.read()) * 10**9


time.time_ns = _shifted_ns
time.time = lambda: _shifted_ns() / 10**9
