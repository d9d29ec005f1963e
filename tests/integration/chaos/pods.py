"""What the DaemonSet controller and a kubelet do for one node, whatever the storm does meanwhile.

Each `tend_` method is called again and again, by a thread of its own.
"""

import contextlib
import math
import time

from lab.canary import Canary
from lab.runtime import PodNotCreated
from lab.trial import PlacedPod

# A kubelet takes 10 to 15 s.
_RETRY_AFTER = 3.0
# Of a pod that works. A real one takes longer than this to start and stop.
POD_LIFE = 2.0


class Pods:
    def __init__(self, world, node):
        self.canary = self._new_canary(world, node)
        self.trial = None
        self.trials_run = 0
        # For the next trial pod alone: the seconds from the label to the pod.
        self.lateness = 0.0
        self.tenant_waits = False
        self._world, self._node = world, node
        self._trial_due, self._networked_at = None, -math.inf
        self._canary_due, self._replaces_canary = -math.inf, False
        self._tenant_due = -math.inf

    def kill_canary(self, seconds, whole_pod):
        self._canary_due, self._replaces_canary = time.monotonic() + seconds, whole_pod
        if canary := self.canary:
            canary.process.stop()

    @property
    def lacks_canary_pod(self):
        return self._replaces_canary or not self.canary

    def tend_canary(self):
        if self._replaces_canary and self.canary:
            self.canary.close()
            self._node.runtime.remove_pod(self.canary.pod)
            self.canary = None
        self._replaces_canary = False
        if time.monotonic() < self._canary_due:
            return
        if not self.canary:
            try:
                self.canary = self._new_canary(self._world, self._node)
            except PodNotCreated:
                self._canary_due = time.monotonic() + _RETRY_AFTER
        elif not self.canary.process.running:
            assert "Traceback" not in self.canary.process.log()
            self.canary.start()

    def tend_trial(self):
        if not self._world.wants_trial(self._node):
            self._trial_due = None
            if self.trial:
                # A pod that loses its network at once would look like a failed ADD, and start the next trial.
                time.sleep(max(0, self._networked_at + POD_LIFE - time.monotonic()))
                self.trial.delete()
                self.trial = None
            return
        if self._trial_due is None:
            self._trial_due, self.lateness = time.monotonic() + self.lateness, 0.0
        if time.monotonic() < self._trial_due:
            return
        self.trial = self.trial or PlacedPod(self._world.api, self._node)
        if self.trial.attempt().has_network:
            self.trials_run += 1
            self._trial_due, self._networked_at = math.inf, time.monotonic()
        else:
            self._trial_due = time.monotonic() + _RETRY_AFTER

    def tend_tenant(self):
        """Someone's pod, which is tried until it gets a network, and then ends."""
        if not self.tenant_waits or time.monotonic() < self._tenant_due:
            return
        self.tenant_waits = False
        try:
            pod = self._node.runtime.add_pod()
        except PodNotCreated:
            self.tenant_waits, self._tenant_due = True, time.monotonic() + _RETRY_AFTER
        else:
            time.sleep(POD_LIFE)
            self._node.runtime.remove_pod(pod)

    def refuse_a_pod(self):
        with contextlib.suppress(PodNotCreated):
            self._node.runtime.add_pod(refused=True)

    def close(self):
        if self.canary:
            self.canary.process.stop()

    @staticmethod
    def _new_canary(world, node):
        return Canary(world, node)
