"""On an agent's PYTHONPATH, shifts that process's wall clock by the seconds written in a file.

It also shortens the pauses between trials, so that a storm holds many. Every deadline stays as shipped.
"""

import os
import time

from netready.proof.trial import state

_time_ns = time.time_ns


def _shifted_ns():
    with open(os.environ["CHAOS_CLOCK_FILE"]) as file:
        return _time_ns() + int(file.read()) * 10**9


time.time_ns = _shifted_ns
time.time = lambda: _shifted_ns() / 10**9

state._SHORT_PAUSE /= 10
state._LONG_PAUSE /= 10
state._LONGEST_PAUSE /= 30
