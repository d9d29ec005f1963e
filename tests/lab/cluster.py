"""The light lab: a control plane, and nodes, agents and pods that come and go around it."""

import itertools
import time

from lab.accounts import LEASES, Accounts
from lab.agent import Agent
from lab.controller import Controller
from lab.controlplane import ControlPlane
from lab.forked import start_fork_server
from lab.kubelet import Kubelet
from lab.networks import KIND
from lab.node import Node
from lab.nodeobject import NODES
from lab.switch import Switch
from lab.waiting import wait_for

IPV4, IPV6, DUAL_STACK = (4,), (6,), (4, 6)

_PODS = "/api/v1/namespaces/default/pods"
_FIRST_PORT = 2
# Names are never reused, so Events and audit records of earlier nodes confuse nothing.
_NAMES = (f"node-{serial}" for serial in itertools.count(1))


class Lab:
    """With `forks`, netready's commands start sooner, as forks of a process that has done their imports."""

    def __init__(self, forks=False):
        self.forks = forks
        if forks:
            start_fork_server()
        self.switch = Switch()
        self.control_plane = ControlPlane(self.switch).start()
        self.api = self.control_plane.api
        self.accounts = Accounts(self.api)
        self.api.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
        self.nodes = []
        self.agents = []
        self._kubelets = {}

    def add_nodes(self, count, network=KIND, families=IPV4, taints=(), register=True, first_port=_FIRST_PORT):
        """Add nodes that have their network installed and routes to every other node, but no pod yet.

        A node's addresses follow its port. A test that looks at the processes of the whole lab needs a port
        that no other test uses, or it would take other tests' pods for its own.
        """
        earlier, added = list(self.nodes), []
        for _ in range(count):
            port = first_port + len(self.nodes)
            added.append(Node(self.api, self.switch, next(_NAMES), port, network, families))
            self.nodes.append(added[-1])
        for node in added:
            network.install(node)
            network.connect(node, self.peers(node))
        for node in earlier:
            node.network.connect(node, added)
        if register:
            for node in added:
                node.register(taints)
        return added

    def add_node(self, *arguments, **options):
        return self.add_nodes(1, *arguments, **options)[0]

    def peers(self, node):
        return [other for other in self.nodes if other is not node]

    def restore(self, node):
        """Put back a node's uplink, files, links and routes, as a restart of its network daemon would."""
        node.configure_uplink()
        node.network.install(node)
        node.network.connect(node, self.peers(node))

    def agent(self, node, config=None, **options):
        """An agent that is not running yet. See `Agent` for the options."""
        self.agents.append(Agent(self, node, config, **options))
        return self.agents[-1]

    def start_agent(self, node, config=None, **options):
        return self.agent(node, config, **options).start()

    def start_controller(self, node, config=None, **options):
        """A replica of the controller on this node's network. It takes the same options as an agent."""
        self.agents.append(Controller(self, node, config, **options))
        return self.agents[-1].start()

    def kubelet(self, node):
        """A stand-in that serves port-forwards and logs. It starts when first asked for."""
        if node not in self._kubelets:
            self._kubelets[node] = Kubelet(self.control_plane, node)
        return self._kubelets[node]

    def give_pod(self, agent, **options):
        """A running Pod object for an agent, by which the commands reach it and its log."""
        kubelet, name = self.kubelet(agent.node), f"netready-{agent.node.name}"
        kubelet.logs[name] = agent.log
        return kubelet.add_pod(name, **{"args": ["run", *map(str, agent.flags)], **options})

    def create_pod(self, name, node=None, **spec):
        """A Pod object for the scheduler to place, on `node` alone if one is given. Nothing runs it."""
        spec |= {"containers": [{"name": "app", "image": "app"}], "terminationGracePeriodSeconds": 0}
        if node:
            spec["nodeSelector"] = {"kubernetes.io/hostname": node.name}
        self.api.create(_PODS, {"metadata": {"name": name}, "spec": spec})

    def wait_for_scheduler(self, open_node):
        """Wait until the scheduler has seen every write to a Node so far. `open_node` must take pods."""
        self.create_pod("marker", nodeSelector=open_node.object.selector_from_now_on())
        wait_for(lambda: self.placement("marker"), "the scheduler to catch up")
        self.api.delete(f"{_PODS}/marker")

    def stream_pods(self, prefix, count, per_second=5):
        """Create pods at a steady rate, and return the node of each once all are placed."""
        names, started = [f"{prefix}-{number}" for number in range(count)], time.monotonic()
        for number, name in enumerate(names):
            time.sleep(max(0, started + number / per_second - time.monotonic()))
            self.create_pod(name)
        return [wait_for(lambda name=name: self.placement(name), "the scheduler") for name in names]

    def delete_pods(self):
        self.api.delete(_PODS)

    def placement(self, pod_name):
        """The node that the scheduler chose, or None."""
        return self.api.get(f"{_PODS}/{pod_name}")["spec"].get("nodeName")

    def scheduling_refusal(self, pod_name):
        """Why the scheduler could not place a pod, or None."""
        conditions = self.api.get(f"{_PODS}/{pod_name}")["status"].get("conditions", [])
        return next(
            (found["message"] for found in conditions if found.get("reason") == "Unschedulable"), None
        )

    def slot_holders(self):
        """The nodes that hold a slot of the taint budget."""
        slots = (
            one for one in self.api.items(LEASES) if one["metadata"]["name"].startswith("netready-slot-")
        )
        return sorted(filter(None, (lease["spec"].get("holderIdentity") for lease in slots)))

    def reset(self):
        """Return to a running control plane with nothing in it."""
        self._remove_nodes()
        self.control_plane.stop("kube-scheduler")
        self.control_plane.start()
        self.delete_pods()
        for collection in (NODES, LEASES):
            self.api.delete(collection)

    def close(self):
        self._remove_nodes()
        self.control_plane.close()
        self.switch.close()

    def _remove_nodes(self):
        while self._kubelets:
            self._kubelets.popitem()[1].close()
        while self.agents:
            self.agents.pop().close()
        while self.nodes:
            self.nodes.pop().close()
