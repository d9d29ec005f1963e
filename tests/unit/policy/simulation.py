"""One agent's policy and its Node, on a fake clock and at the default timing."""

import math

from netready.engine.formats import SettingsFormat
from netready.model import Findings, Outcome
from netready.names import Condition
from netready.policy.budget import Slot
from netready.policy.conditions import Joining, judge, turned_ready
from netready.policy.gates import decide
from netready.policy.resuming import resume
from netready.util.timetext import timestamp
from unit.support import RESULTS, at, node_object, published

# By name: its condition, and whether it checks a daemon. `script` also runs only every 30 seconds.
PROBES = {
    "uplink": (Condition.HOST_NETWORK, False),
    "binary": (Condition.CNI_CONFIG, False),
    "daemon": (Condition.CNI_PLUGIN, True),
    "route": (Condition.ROUTES, False),
    "rule": (Condition.ROUTES, False),
    "script": (Condition.KERNEL, False),
}
SCRIPT_INTERVAL = 30
HARD = {"netready/host", "netready/cni", "netready/datapath"}
SUSPECT, STARTING = "netready/suspect", "netready/starting"


class Simulation:
    """`truth` is what each probe would say if it ran now, and `said` what it last did."""

    def __init__(self, taints=(), settings=None, ready=None, labels=None, **truth):
        """`ready` is what the kubelet has only just said. Without it the node joined long ago."""
        self.settings = settings or SettingsFormat()
        self.node = node_object(taints, labels)
        # Each secondary network has one probe, which has the network's name.
        self.probes = PROBES | {network.name: (network.key, False) for network in self.settings.networks}
        self.truth = dict.fromkeys(self.probes, "pass") | truth
        self.clock, self.boots, self.writes = 1000.0, 0, 0
        self.slot_free, self.holds_slot, self.partial = True, False, False
        self.on_round = lambda before: None
        if ready is not None:
            self.kubelet_says(str(ready), heard=False)
        self.restart()

    @property
    def taints(self):
        return {taint["key"] for taint in self.node["spec"]["taints"]}

    def restart(self, slow=()):
        """The `slow` probes give their first answer only at the next set()."""
        self.judgement = resume(self.node, f"boot-{self.boots}", self.settings, at(self.clock))
        self.said = self.truth | dict.fromkeys(slow, "pending")
        self.script_ran_at = self.clock
        self.round()

    def reboot(self, slow=()):
        self.boots += 1
        self.restart(slow)

    def set(self, **grades):
        self.truth |= grades
        self.said |= {
            name: grade for name, grade in grades.items() if name != "script" or self.said[name] == "pending"
        }
        self.round()

    def kubelet_says(self, status, heard=True):
        ready = {"type": "Ready", "status": status, "lastTransitionTime": timestamp(at(self.clock).wall)}
        others = [one for one in self.node["status"]["conditions"] if one["type"] != "Ready"]
        self.node["status"]["conditions"] = [ready, *others]
        if heard:
            if status == "True" and self.judgement.awaits_kubelet:
                self.judgement = turned_ready(self.judgement, Joining(self.clock))
            self.round()

    def add_taint(self, key):
        if key not in self.taints:
            self.node["spec"]["taints"].append({"key": key, "effect": "NoSchedule"})
        self.round()

    def annotate(self, key, value):
        self.node["metadata"]["annotations"] = (self.node["metadata"]["annotations"] or {}) | {key: value}
        self.round()

    def wait(self, seconds):
        """Wakes only when the agent would: at the deadlines that the policy names, and for the script."""
        end = self.clock + seconds
        while True:
            script_due = self.script_ran_at + SCRIPT_INTERVAL
            wake = min(self.judgement.due or math.inf, self.gates.due or math.inf, script_due)
            assert wake > self.clock, "a deadline that has passed would make the agent spin"
            if wake > end:
                self.clock = end
                return
            self.clock = wake
            if wake == script_due:
                self.run_script()
            self.round()

    def run_script(self):
        self.script_ran_at = self.clock
        if self.said["script"] not in ("pending", "gone"):
            self.said["script"] = self.truth["script"]

    def round(self):
        now, before = at(self.clock), self.taints
        self._judge()
        if "script" in self.judgement.reruns:
            self.run_script()
            self._judge()
        wants_slot = decide(self.node, self.judgement, self.settings, Slot.UNSURE, now).wants_slot
        self.holds_slot = wants_slot and (self.holds_slot or self.slot_free)
        slot = Slot.HELD if self.holds_slot else Slot.REFUSED if wants_slot else Slot.UNSURE
        self.gates = decide(self.node, self.judgement, self.settings, slot, now)
        after = published(self.node, self.judgement, self.gates, now, f"boot-{self.boots}")
        self.writes += after != self.node
        self.node = after
        self.on_round(before)
        if STARTING in before - self.taints:
            self.round()  # the watch delivers the agent's own write

    def _judge(self):
        outcomes = tuple(
            Outcome(name, condition, RESULTS[self.said[name]], liveness=liveness)
            for name, (condition, liveness) in self.probes.items()
            if self.said[name] != "gone"
        )
        findings = Findings(
            outcomes, unloaded=("",) if self.partial else (), ran_at={"script": self.script_ran_at}
        )
        self.judgement = judge(self.judgement, findings, self.settings, at(self.clock))
