"""What the benchmarks measure with."""

import contextlib
import http.client
import json
import queue
import random
import socket
import ssl
import statistics
import subprocess
import threading
import time
from pathlib import Path

from bench.installed import Installed
from lab.agent import DEFAULTS
from lab.networks import FLANNEL_VXLAN
from lab.nodeobject import NODES, taint_keys

# The shipped timing, but for the damping, which would only add its own length.
UNDAMPED = {"timing": {"resync": "30s", "heartbeat": "5m"}}
# An agent limits its writes to one a second if somebody keeps taking its taint off any faster.
BETWEEN_FAULTS = 1.0


def show(what, figure, unit="", at_most=None, at_least=None):
    verdict = ""
    if at_most is not None:
        verdict = f"{'meets' if figure <= at_most else 'MISSES'} at most {at_most}"
    if at_least is not None:
        verdict = f"{'meets' if figure >= at_least else 'MISSES'} at least {at_least}"
    number = f"{figure:,.0f}" if figure >= 100 or isinstance(figure, int) else f"{figure:.2f}"
    print(f"  {what:<62}{number:>10} {unit:<13}{verdict}".rstrip())


def median_ms(seconds):
    return statistics.median(seconds) * 1000


def rss_mib(pid, field="VmRSS"):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def cpu_seconds(pid):
    """Of its threads to the nanosecond, and of the children that it has reaped to the tick."""
    own = sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return own / 1e9 + (int(fields[13]) + int(fields[14])) / 100


def cpu_share(pid, work):
    before, started = cpu_seconds(pid), time.monotonic()
    work()
    return (cpu_seconds(pid) - before) / (time.monotonic() - started)


def connect(lab):
    plane = lab.control_plane
    tls = ssl.create_default_context(cafile=plane.ca_file)
    connection = http.client.HTTPSConnection(str(plane.addresses[4]), plane.port, context=tls)
    return connection, {"Authorization": f"Bearer {plane.tokens['admin']}"}


class Watcher:
    """Notes the moment at which each change of a Node arrives."""

    def __init__(self, lab, node):
        connection, headers = connect(lab)
        version = lab.api.get(f"{NODES}?limit=1")["metadata"]["resourceVersion"]
        query = f"watch=1&fieldSelector=metadata.name={node.name}&resourceVersion={version}"
        connection.request("GET", f"{NODES}?{query}", headers=headers)
        self._socket, self._events = connection.sock, queue.SimpleQueue()
        self.on_change = lambda node: None
        threading.Thread(target=self._collect, args=(connection.getresponse(),), daemon=True).start()

    def _collect(self, response):
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
            for line in response:
                arrived, node = time.perf_counter(), json.loads(line)["object"]
                self._events.put((arrived, node))
                self.on_change(node)

    def time(self, action, accept):
        """The seconds from the start of `action` until the Node is as `accept` wants it."""
        started = time.perf_counter()
        action()
        while True:
            arrived, node = self._events.get(timeout=120)
            if arrived > started and accept(node):
                return arrived - started

    def close(self):
        self._socket.shutdown(socket.SHUT_RDWR)


class Batch:
    """A running `ip -batch`, so that no process has to start within a measurement."""

    def __init__(self, node):
        self._child = node.namespace.call(
            lambda: subprocess.Popen(["ip", "-force", "-batch", "-"], stdin=subprocess.PIPE, text=True)
        )

    def send(self, *commands):
        self._child.stdin.write("".join(f"{command}\n" for command in commands))
        self._child.stdin.flush()

    def close(self):
        self._child.communicate()


class Subject:
    """A node with a peer, flannel's unless given, and its two faults."""

    def __init__(self, lab, nodes=None):
        self.lab = lab
        self.node, self.peer = nodes or lab.add_nodes(2, FLANNEL_VXLAN)
        self.installed = []
        self.ip, self.watcher = Batch(self.node), Watcher(lab, self.node)
        self.binary, aside = self.node.path("/opt/cni/bin/portmap"), self.node.path("/portmap")
        self.faults = {
            "route": (
                lambda: self.ip.send(self.removal_of_route(self.peer)),
                lambda: self.ip.send(self.node.network.route(self.peer, 4)),
            ),
            "binary": (lambda: self.binary.rename(aside), lambda: aside.rename(self.binary)),
        }

    def removal_of_route(self, peer):
        return f"route delete {self.node.network.route(peer, 4).split()[2]}"

    def start_agent(self, config=DEFAULTS):
        """The peer gets an agent too, for its canary."""
        self.installed = own, _ = [Installed(self.lab, self.node, config), Installed(self.lab, self.peer)]
        self.watcher.on_change = own.notice
        self.agent, self.pid = own.agent, own.pid
        own.wait_for_canaries(1)
        return self

    def delays(self, fault, count, is_broken=taint_keys, pause=(0.3, 0.4)):
        cause, repair = self.faults[fault]
        found = []
        for _ in range(count):
            time.sleep(random.uniform(*pause))
            found.append(self.watcher.time(cause, is_broken))
            time.sleep(pause[0] / 2)
            self.watcher.time(repair, lambda node: not is_broken(node))
        return found

    def delays_to_steering(self, fault, count):
        """At the default timing. Each soft taint is taken off by hand, as it would linger for 40 s."""
        cause, repair = self.faults[fault]
        found = []
        for _ in range(count):
            time.sleep(BETWEEN_FAULTS + random.uniform(0, 0.1))
            found.append(self.watcher.time(cause, taint_keys))
            repair()
            self.agent.wait_for_status(lambda status: "liftsInSeconds" in str(status["taints"]), "the repair")
            self.node.object.remove_taint("netready/suspect")
        return found

    def close(self):
        for one in self.installed:
            one.close()
        self.ip.close()
        self.watcher.close()
