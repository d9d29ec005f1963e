"""Random lives of one node at the default timing. The rules are checked after every round of publishing."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from netready.util.timetext import timestamp
from unit.policy.simulation import HARD, PROBES, STARTING, SUSPECT, Simulation
from unit.support import at

FAIL_AFTER, STARTUP_TIMEOUT, LONGEST_RECOVERY = 10, 300, 40
TAINT_OF = {"uplink": "netready/host", "binary": "netready/cni", "daemon": "netready/cni"}
names = st.sampled_from(list(PROBES))
grades = st.sampled_from(["pass", "pass", "fail", "fail", "unknown", "warn", "no evidence"])


class Life(RuleBasedStateMachine):
    """Keeps its own account of the evidence, apart from the policy's."""

    @initialize(starting=st.booleans(), truth=st.dictionaries(names, grades, max_size=2))
    def join(self, starting, truth):
        self.sim = Simulation([STARTING] if starting else [], **truth)
        self.override_until = 0
        self.was_ready = self.sim.judgement.ready
        self.failed_for = dict.fromkeys(PROBES, 0.0)
        self.last_said, self.last_round = dict(self.sim.said), self.sim.clock
        self.first_verdicts = set(PROBES)
        self.unwell_since = self.sim.clock
        # The taints for which there has been enough evidence, since the node was last free of all trouble.
        self.earned = set()
        self.sim.on_round = self.check
        self.check(self.sim.taints)

    @rule(name=names, grade=grades)
    def change(self, name, grade):
        self.sim.set(**{name: grade})

    @rule(seconds=st.sampled_from([0.1, 1, 4, 6, 9.9, 11, 31, 61, 301]))
    def wait(self, seconds):
        self.sim.wait(seconds)

    @rule(slow=st.sets(names, max_size=2))
    def restart(self, slow):
        self.sim.restart(slow)

    @rule(slow=st.sets(names, max_size=2), gated=st.booleans())
    def reboot(self, slow, gated):
        self.first_verdicts = set(PROBES)
        self.sim.reboot(slow)
        if gated:
            self.sim.add_taint(STARTING)

    @rule(name=names, grade=grades)
    def come_back_from_a_partition(self, name, grade):
        self.sim.set(**{name: grade})
        self.sim.add_taint(STARTING)

    @rule(seconds=st.sampled_from([0, 20, 600]))
    def override(self, seconds):
        self.override_until = int(self.sim.clock + seconds)
        self.sim.annotate("netready/override-until", timestamp(at(self.override_until).wall))

    @rule(free=st.booleans(), taken_over=st.booleans())
    def budget(self, free, taken_over):
        self.sim.slot_free = free
        self.sim.holds_slot &= not taken_over
        self.sim.round()

    @rule()
    def repair_frees_the_node(self):
        self.sim.truth["script"] = "pass"
        self.sim.run_script()
        self.sim.set(**dict.fromkeys(PROBES, "pass"))
        self.sim.wait(LONGEST_RECOVERY)
        assert (self.sim.taints, self.sim.holds_slot, self.sim.judgement.ready) == (set(), False, True)
        assert "netready/faults" not in self.sim.node["metadata"]["annotations"]

    @rule(culprit=names, bystander=names)
    def repair_frees_the_node_though_another_probe_is_unknown(self, culprit, bystander):
        if culprit == bystander or "script" in (culprit, bystander):
            return
        self.repair_frees_the_node()
        self.sim.set(**{bystander: "unknown", culprit: "fail"})
        self.sim.wait(61)
        self.sim.restart()
        self.sim.set(**{culprit: "pass"})
        self.sim.wait(LONGEST_RECOVERY)
        assert (self.sim.taints, self.sim.holds_slot) == (set(), False)

    def check(self, before):
        sim = self.sim
        self.account()
        after, overridden = sim.taints, sim.clock < self.override_until
        failing = "fail" in sim.said.values()
        if overridden:
            assert after == set()
            return
        if failing:
            assert after, "a failing node always has one of our taints"
        if STARTING in before - after and sim.clock < self.unwell_since + STARTUP_TIMEOUT:
            assert not {"fail", "unknown", "pending"} & set(sim.said.values()), (
                "the start-up taint went early"
            )
        if STARTING in before - after and failing:
            assert self.was_ready, "only a node that was ready once is handed over to the budget"
        assert (after - before) & HARD <= self.earned, "a hard taint came without enough evidence"
        assert not (after - before) & HARD or (failing and sim.holds_slot)
        assert not (after - before) & {SUSPECT} or failing
        assert SUSPECT not in after or after.isdisjoint({STARTING, *HARD})

    def account(self):
        sim = self.sim
        for name, (condition, liveness) in PROBES.items():
            if self.last_said[name] == "fail":
                self.failed_for[name] += sim.clock - self.last_round
            if sim.said[name] in ("pass", "warn"):
                self.failed_for[name] = 0
            enough = self.failed_for[name] >= FAIL_AFTER * (6 if liveness else 1) - 1e-6
            if sim.said[name] == "fail" and (enough or name in self.first_verdicts):
                self.earned.add(TAINT_OF.get(name, "netready/datapath"))
            if all(sim.said[other] != "pending" for other in PROBES if PROBES[other][0] == condition):
                self.first_verdicts.discard(name)
        self.last_said, self.last_round = dict(sim.said), sim.clock
        self.was_ready = self.was_ready or sim.judgement.ready or sim.clock < self.override_until
        if sim.judgement.ready and set(sim.said.values()) <= {"pass", "warn"}:
            self.earned, self.unwell_since = set(), float("inf")
        else:
            self.unwell_since = min(self.unwell_since, sim.clock)


TestLife = Life.TestCase
TestLife.settings = settings(max_examples=150, stateful_step_count=40)
