"""The nodes, their agents and pods, the controller, and a record of what has been done to them."""

import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from integration.chaos.pods import Pods
from integration.chaos.replicas import Replica
from integration.operating import AGENT_LABELS, DAEMON_SETS, agents_daemon_set
from lab import canary, trial
from lab.api import Api
from lab.nodeobject import NODES, ago
from lab.proxy import Proxy

NODE_COUNT, BUDGET = 4, 2
# One agent has no damping, one a little, and two the default timing.
TIMINGS = [{}, {"failAfter": "300ms", "recoverAfter": "100ms"}, None, None]
# The agent looks for the plugins where the runtime does not.
_FALSE_ALARM = {"cni": {"binDirs": ["/opt/elsewhere"]}}
# An agent waits 30 s for a trial pod, and inference then decides alone. We see that wait begin a little late.
_UNTRIED_FOR_LONG = 25.0
_TICK = 0.4


class _PatientApi(Api):
    """Waits while the API server is away, as the lock is held then."""

    def __init__(self, control_plane):
        address, token = control_plane.addresses[4], control_plane.tokens["admin"]
        super().__init__(address, control_plane.port, control_plane.ca_file, token)
        self.outage = threading.Lock()

    def request(self, *arguments):
        with self.outage:
            return super().request(*arguments)


class World:
    def __init__(self, lab, random):
        self.lab = lab
        self.random = random
        self.api = _PatientApi(lab.control_plane)
        self.proxy = Proxy(lab.control_plane)
        self.broken = set()
        self.falsely_alarmed = set()
        # The names of those that may have been gated, or only steered away from, since the last quiet spell.
        self.may_be_gated, self._doubted = set(), set()
        # These are the nodes that are not Ready now, and those whose agent stays dead.
        self.down, self.deserted = set(), set()
        # These are the names of those that have been so since the last quiet spell.
        self.was_down, self.was_deserted = set(), set()
        self._failed_adds, self._untried_since, self._manifests = {}, {}, {}

        trial.prepare(lab)
        # The witness has no agent and never breaks, so a packet lost on the way to it is the sender's fault.
        *self.nodes, self.witness = lab.add_nodes(NODE_COUNT + 1)
        for node in self.nodes:
            node.runtime.keep_results()
        self.pods = {node: Pods(self, node) for node in self.nodes}
        self.agents = {node: self._agent(node) for node in self.nodes}
        self._deploy_agents()
        config = {"taints": {"budget": BUDGET}, "timing": None}
        self.replicas = [Replica(lab, node, config) for node in (self.witness, self.nodes[-1])]

        duties = [self._read_nodes, *(replica.tend for replica in self.replicas)]
        for pods in self.pods.values():
            duties += [pods.tend_canary, pods.tend_trial, pods.tend_tenant]
        self._closing = threading.Event()
        self._threads = ThreadPoolExecutor(len(duties))
        self._duties = [self._threads.submit(self._repeat, duty) for duty in duties]

    def note(self, text):
        # pytest shows this for a test that failed, and with -s. The time is as in the agents' logs.
        print(f"{time.strftime('%T', time.gmtime())}  {text}", flush=True)

    def any_node(self):
        return self.random.choice(self.nodes)

    def leader(self):
        """Returns the replica that has the Lease, or any if neither has."""
        either = self.random.choice(self.replicas)
        return next((one for one in self.replicas if one.holds_the_lease(self.lab.api)), either)

    def set_ready(self, node, status):
        node.object.patch_conditions({"type": "Ready", "status": status, "lastTransitionTime": ago(0)})
        if status == "True":
            self.down.discard(node)
        else:
            self.down.add(node)
            self.was_down.add(node.name)

    def set_agent_pod_ready(self, node, is_ready):
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(is_ready)}]}
        self.lab.api.patch(f"{trial.PODS}/netready-{node.name}/status", {"status": status})

    def bring_all_back(self):
        for node in list(self.down):
            self.set_ready(node, "True")
        while self.deserted:
            self.agents[node := self.deserted.pop()].start()
            self.set_agent_pod_ready(node, True)

    def wants_trial(self, node):
        return trial.LABEL in self._metadata(node, "labels")

    @property
    def may_be_steered(self):
        unlucky = (node for node in self.nodes if node.runtime.failed_adds > self._failed_adds.get(node, 0))
        return self.may_be_gated | self._doubted | {node.name for node in unlucky}

    def forget_the_storm(self):
        self.was_down, self.was_deserted = set(), set()
        self.may_be_gated = {node.name for node in self.broken}
        self._doubted = {node.name for node in self.falsely_alarmed}
        self._failed_adds = {node: node.runtime.failed_adds for node in self.nodes}

    def toggle_false_alarm(self, node):
        self.falsely_alarmed ^= {node}
        self._doubted.add(node.name)
        self.agents[node].configure(self._config(node))

    def set_clock(self, agent, offset):
        staged = agent.directory / "clock.new"
        staged.write_text(str(offset))
        staged.replace(agent.directory / "clock")

    def deliver_detained(self):
        # Some were sent with a token that has been revoked since, or to a server that has been killed.
        for proxy in (self.proxy, *(replica.proxy for replica in self.replicas)):
            while proxy.detained:
                with contextlib.suppress(OSError):
                    proxy.deliver_detained()

    def raise_background_errors(self):
        for duty in self._duties:
            if duty.done():
                duty.result()

    def close(self):
        self._closing.set()
        self._threads.shutdown()
        for pods in self.pods.values():
            pods.close()
        for replica in self.replicas:
            replica.calm()
            replica.controller.stop()
            replica.proxy.close()
        self.proxy.close()
        self.lab.api.delete(f"{DAEMON_SETS}/netready")
        self.lab.api.delete(trial.PODS)

    def _repeat(self, duty):
        while not self._closing.wait(_TICK):
            duty()

    def _read_nodes(self):
        self._manifests = {item["metadata"]["name"]: item for item in self.api.items(NODES)}
        now = time.monotonic()
        for node in self.nodes:
            proof = json.loads(self._metadata(node, "annotations").get("netready/proof", "{}"))
            if node not in self.falsely_alarmed or proof.get("overruled"):
                self._untried_since.pop(node, None)
            elif now - self._untried_since.setdefault(node, now) > _UNTRIED_FOR_LONG:
                if node.name not in self.may_be_gated:
                    self.note(f"no trial has cleared {node.name} for long, so inference may gate it")
                self.may_be_gated.add(node.name)

    def _metadata(self, node, field):
        return self._manifests.get(node.name, {}).get("metadata", {}).get(field, {})

    def _config(self, node):
        index = self.nodes.index(node)
        return {
            "cluster": {"apiServer": self.proxy.url},
            "taints": {"budget": BUDGET},
            "mirrorNetworkUnavailable": index == 0,
            "timing": TIMINGS[index],
        } | (_FALSE_ALARM if node in self.falsely_alarmed else {})

    def _deploy_agents(self):
        """Makes the objects by which the controller knows where agents run."""
        term = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [self.witness.name]}
        required = {"nodeSelectorTerms": [{"matchExpressions": [term]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
        self.lab.api.create(DAEMON_SETS, agents_daemon_set(affinity=affinity))
        for node in self.nodes:
            spec = {
                "nodeName": node.name,
                "serviceAccountName": "canary",
                "terminationGracePeriodSeconds": 0,
                "containers": [{"name": "agent", "image": "netready"}],
            }
            metadata = {"name": f"netready-{node.name}", "labels": AGENT_LABELS}
            self.lab.api.create(trial.PODS, {"metadata": metadata, "spec": spec})
            self.set_agent_pod_ready(node, True)

    def _agent(self, node):
        flags = [*canary.agent_flags("1s"), *trial.AGENT_FLAGS]
        agent = self.lab.agent(node, self._config(node), port=self.proxy.port, flags=flags)
        agent.environment = {
            "PYTHONPATH": str(Path(__file__).with_name("clock")),
            "CHAOS_CLOCK_FILE": str(agent.directory / "clock"),
        }
        self.set_clock(agent, 0)
        return agent.start()
