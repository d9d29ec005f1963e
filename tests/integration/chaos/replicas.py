"""The controller's two replicas, and what a kubelet does for them."""

import contextlib
import math
import signal
import threading
import time

from lab.accounts import LEASES
from lab.proxy import Proxy

# This matches each write of a duty, and neither the election's nor an Event.
DUTY_WRITES = "^(PATCH|DELETE) "
_THE_LEASE = f"{LEASES}?fieldSelector=metadata.name=netready-controller"


class Replica:
    """It has a proxy of its own, so that it can be cut off alone."""

    def __init__(self, lab, node, config):
        self.name = f"the controller on {node.name}"
        self.proxy = Proxy(lab.control_plane)
        self.controller = lab.start_controller(node, config, port=self.proxy.port)
        self._lock = threading.RLock()
        self._undo, self._undo_at = None, math.inf

    def holds_the_lease(self, api):
        holders = [lease["spec"].get("holderIdentity") for lease in api.items(_THE_LEASE)]
        return any(holder and holder in self.controller.log() for holder in holders)

    def kill(self, seconds):
        with self._trouble(seconds, self.controller.start):
            self.controller.stop(signal.SIGKILL)

    def pause(self, seconds):
        with self._trouble(seconds, lambda: self.controller.process.send(signal.SIGCONT)):
            self.controller.process.send(signal.SIGSTOP)

    def cut_off(self, seconds):
        with self._trouble(seconds, self.proxy.disarm):
            self.proxy.drop(".", math.inf)
            self.proxy.end_watches()

    def tend(self, at_once=False):
        """Ends the replica's trouble once its time is up."""
        with self._lock:
            if self._undo and (at_once or time.monotonic() >= self._undo_at):
                self._undo()
                self._undo = None
            assert self._undo or self.controller.process.running, f"it exited:\n{self.controller.log()}"

    def calm(self):
        self.proxy.disarm()
        self.tend(at_once=True)

    @contextlib.contextmanager
    def _trouble(self, seconds, undo):
        with self._lock:
            self.tend(at_once=True)
            assert "Traceback" not in self.controller.log(), self.controller.log()
            yield
            self._undo, self._undo_at = undo, time.monotonic() + seconds
