"""The trial pod's process, in a real pod, against a real canary. A small server plays the agent."""

import contextlib
import http.server
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from netready.proof.pod.protocol import TRIAL_ROUTE, UID_HEADER, Orders

from lab import canary, sandbox
from lab.agent import NETREADY
from lab.canary import AGENT_PORT, ECHO_PORT, Canary, firewall
from lab.cluster import DUAL_STACK
from lab.networks import KIND
from lab.waiting import wait_for
from netready.proof.pod.wire import key_of
from netready.proof.reports import Echoed, Target, TrialResult


@contextlib.contextmanager
def giving_orders(node, keys):
    """Like an agent, it refuses at first."""
    statuses = iter([403])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            known = (self.path, self.headers[UID_HEADER]) == (TRIAL_ROUTE, "uid")
            self.send_response(next(statuses, 200) if known else 403)
            self.end_headers()
            targets = tuple(Target("peer", address, key) for address, key in keys.items())
            self.wfile.write(msgspec.json.encode(Orders(targets)))

    with node.namespace.call(lambda: http.server.ThreadingHTTPServer(("", AGENT_PORT), Handler)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield
        server.shutdown()


def trial(node, pod, service=None):
    file = sandbox.scratch() / "result"
    environment = {"PATH": os.environ["PATH"], "POD_UID": "uid"}
    if service:
        environment |= {
            "KUBERNETES_SERVICE_HOST": str(service[0]),
            "KUBERNETES_SERVICE_PORT": str(service[1]),
        }
    command = [NETREADY, "trial-pod", f"--agent={node.addresses[4]}:{AGENT_PORT}", f"--result-file={file}"]
    assert len(pod.namespace.run(command, env=environment).splitlines()) == 1
    return msgspec.json.decode(file.read_bytes(), type=TrialResult)


@pytest.fixture
def pair(lab):
    """A node, and the key of its peer's canary by each of its addresses."""
    canary.prepare(lab)
    node, peer = lab.add_nodes(2, KIND, DUAL_STACK)
    with contextlib.closing(Canary(lab, peer)) as theirs:
        wait_for(lambda: str(ECHO_PORT) in theirs.pod.namespace.run("ss -uln"), "the canary to listen")
        yield node, dict.fromkeys(map(str, theirs.pod.addresses.values()), key_of(theirs.uid))


def test_a_healthy_pod_and_a_masqueraded_one(pair):
    node, addresses = pair
    pod = node.runtime.add_pod()
    with giving_orders(node, addresses | {"no address": "ab"}):
        healthy = trial(node, pod, service=(node.addresses[4], AGENT_PORT))
        assert healthy == TrialResult(True, True, tuple(Echoed(one, True, True, True) for one in addresses))
        with firewall(node, "type nat hook postrouting priority 100; masquerade"):
            masqueraded = trial(node, pod)
    assert masqueraded == TrialResult(True, None, tuple(Echoed(one, True, True, False) for one in addresses))


def test_each_fault_shows_and_a_slow_start_is_none(pair):
    node, addresses = pair
    small_mtu, no_forwarding, cut_off, slow, no_agent = pods = [node.runtime.add_pod() for _ in range(5)]
    service = (node.addresses[4], 9)

    def of(pod):
        return [f"ip saddr {pod.addresses[4]}", f"ip6 saddr {pod.addresses[6]}"]

    rules = [
        *(f"{source} meta length > 1300 drop" for source in of(small_mtu)),
        *(f"{source} udp dport {ECHO_PORT} drop" for source in of(no_forwarding)),
        *(f"{source} drop" for source in of(cut_off)),
        *(f"{source} quota until 150 bytes drop" for source in of(slow)),
        f"{of(no_agent)[0]} tcp dport {AGENT_PORT} reject with tcp reset",
    ]
    with (
        giving_orders(node, addresses),
        firewall(node, "; ".join(["type filter hook prerouting priority 0", *rules])),
        ThreadPoolExecutor(len(pods)) as pool,
    ):
        results = dict(zip(pods, pool.map(lambda pod: trial(node, pod, service), pods), strict=True))

    def echoed(*outcome):
        return TrialResult(True, False, tuple(Echoed(one, *outcome) for one in addresses))

    assert results[small_mtu] == echoed(True, False, True)
    assert results[no_forwarding] == echoed(False, False, False)
    assert results[cut_off] == TrialResult(False, False)
    assert results[slow] == echoed(True, True, True)
    assert results[no_agent] == TrialResult(True, False)
