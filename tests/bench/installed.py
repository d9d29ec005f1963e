"""A node's agent, canary and trial pods, as the chart runs them."""

import sys
import threading
import time
from functools import cache

from fulllab.prepare import REPOSITORY
from lab import canary, trial
from lab.agent import DEFAULTS
from lab.process import run
from lab.waiting import wait_for

_RETRIES_EVERY = 14
AS_IN_THE_IMAGE = {"PYTHONNODEBUGRANGES": "1"}


@cache
def _precompile():
    """Write the bytecode as the image's build does. An agent that has to compile its own stays larger."""
    run(sys.executable, REPOSITORY / "daemonset/precompile.py", env=AS_IN_THE_IMAGE)


class Installed:
    def __init__(self, lab, node, config=DEFAULTS):
        _precompile()
        trial.prepare(lab)
        flags = ["--labelled-profiles", *canary.agent_flags("5s"), *trial.AGENT_FLAGS]
        self.canary = canary.Canary(lab, node)
        self.agent = lab.start_agent(
            node, config, flags=flags, environment=AS_IN_THE_IMAGE
        ).wait_until_ready()
        self.pid = self.agent.process.pid
        self._lab, self._node = lab, node
        self._trial_wanted = threading.Event()
        self._is_closed = False
        threading.Thread(target=self._run_trials, daemon=True).start()

    def wait_for_canaries(self, count):
        def results():
            return [one["result"] for one in self.agent.status()["canary"]]

        wait_for(lambda: results() == ["ok"] * count, f"{self._node.name} to reach {count} canaries")

    def notice(self, node_object):
        """Give it each new copy of the Node. To poll for the label would disturb what is measured."""
        if trial.LABEL in node_object["metadata"].get("labels", {}):
            self._trial_wanted.set()

    def _run_trials(self):
        while self._trial_wanted.wait() and not self._is_closed:
            self._trial_wanted.clear()
            if trial.is_wanted(self._node):
                self._keep(trial.PlacedPod(self._lab.api, self._node))

    def _keep(self, pod):
        """For as long as it is wanted, with a kubelet's retries."""
        attempt_at = time.monotonic()
        while not self._is_closed and trial.is_wanted(self._node):
            if not pod.has_network and time.monotonic() >= attempt_at:
                pod.attempt()
                attempt_at = time.monotonic() + _RETRIES_EVERY
            time.sleep(0.1)
        pod.delete()

    def close(self):
        self._is_closed = True
        self._trial_wanted.set()
        self.agent.stop()
        self.canary.close()
