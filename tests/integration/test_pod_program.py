"""The program of the canary and the trial pod, with real packets between two nodes' pods."""

import contextlib
import signal
import socket
from types import SimpleNamespace

import msgspec
import pytest

from lab.canary import PodProgram, dropping, firewall, serving_dns
from lab.cluster import DUAL_STACK
from netready.proof.pod.orders import AGENT_PORT, PEER_PORT, Dial, Orders, Replies


@pytest.fixture
def pair(lab):
    here, there = lab.add_nodes(2, families=DUAL_STACK)
    far_pod = there.runtime.add_pod()
    with contextlib.ExitStack() as stack:
        nameserver = stack.enter_context(serving_dns(far_pod))
        near = PodProgram(here.runtime.add_pod(), "near", nameserver, ("10.96.0.1", 443))
        stack.callback(near.close)
        far = PodProgram(far_pod, "far")
        stack.callback(far.close)
        yield SimpleNamespace(here=here, there=there, near=near, far=far)


def send(node, program, line):
    with node.namespace.socket(4, socket.SOCK_STREAM) as connection:
        connection.settimeout(30)
        connection.connect((str(program.pod.addresses[4]), AGENT_PORT))
        with contextlib.suppress(ConnectionError):
            connection.sendall(line + b"\n")
            return connection.makefile("rb").readline()
        return b""


def ask(node, program, *dials, timeout=2.0):
    orders = Orders(program.uid, node.name, dials, timeout)
    return msgspec.json.decode(send(node, program, msgspec.json.encode(orders)), type=Replies)


def dial(pair, kind="exchange", tries=4, family=4, port=PEER_PORT, **options):
    wanted = Dial(kind, str(pair.far.pod.addresses[family]), port, tries)
    return ask(pair.here, pair.near, wanted, **options).results[0]


def test_each_kind_of_dial_works_in_each_family(pair):
    for family in (4, 6):
        for kind in ("connect", "echo", "exchange"):
            found = dial(pair, kind, family=family)
            assert (found.tries, found.completed, found.lost, found.small_mtu) == (4, 4, 0, 0)
            assert found.round_trip > 0
        assert (found.segments, found.same_source) == (12, True)
    assert list(ask(pair.there, pair.far).heard) == [f"IPv{family} {pair.here.name}" for family in (4, 6)]
    assert ask(pair.here, pair.near).kubernetes == ("10.96.0.1", 443)
    closed = dial(pair, port=9)
    assert (closed.connected, closed.refused, closed.lost) == (0, 4, 0)


def test_large_segments_that_are_lost_either_way_differ_from_a_slow_peer_and_a_dead_path(pair):
    def outcome():
        found = dial(pair, timeout=1)
        return found.connected, found.completed, found.unanswered

    for end in ("saddr", "daddr"):
        with dropping(pair.here, "forward", f"ip {end} {pair.near.pod.addresses[4]} meta length > 1400"):
            assert outcome() == (4, 0, 0)
    with dropping(pair.here, "forward", "meta l4proto tcp"):
        assert outcome() == (0, 0, 0)
        assert dial(pair, "echo").completed == 4
    pair.far.process.send(signal.SIGSTOP)
    assert outcome() == (4, 0, 4)


def test_a_small_mtu_that_tcp_gets_past_is_noted(pair):
    clamp = "tcp flags syn tcp option maxseg size set 1260; meta length > 1400 drop"
    with firewall(pair.here, f"type filter hook forward priority 0; {clamp}"):
        for family, mtu in ((4, 1300), (6, 1320)):
            found = dial(pair, family=family)
            assert (found.completed, found.lost, found.small_mtu) == (4, 0, mtu)


def test_the_kernels_counters_give_the_share_of_lost_packets(pair):
    with dropping(pair.here, "forward", "numgen random mod 100 < 20"):
        bursts = [dial(pair, tries=256, timeout=0.9) for _ in range(3)]
    assert 0.14 < sum(found.lost for found in bursts) / sum(found.segments for found in bursts) < 0.27


def test_a_lookup_keeps_to_its_own_timeout_with_a_kubelets_resolv_conf(pair):
    lookup = Dial("lookup", "kubernetes.default.svc", tries=2)
    found = ask(pair.here, pair.near, lookup).results[0]
    assert (found.completed, found.addresses) == (2, (str(pair.far.pod.addresses[4]),))
    with dropping(pair.here, "forward", "udp dport 53"):
        found = ask(pair.here, pair.near, lookup, timeout=0.5).results[0]
    assert (found.tries, found.completed) == (2, 0)
    assert ask(pair.there, pair.far, lookup).results[0].tries == 0


def test_the_pod_takes_orders_only_with_its_uid_and_survives_bad_ones(pair):
    exchange = Dial("exchange", str(pair.far.pod.addresses[4]), PEER_PORT)
    too_many = b'{"uid":"near","node":"n","dials":[%s]}' % b",".join(
        [b'{"kind":"echo","host":"","tries":256}'] * 3
    )
    strangers = [msgspec.json.encode(Orders(uid, "n", (exchange,))) for uid in ("", "nea", "nearer", "far")]
    for line in (*strangers, too_many, b"\xff", b"[" * 60000, b"x" * 200000):
        assert send(pair.here, pair.near, line) == b""
    assert ask(pair.there, pair.far).heard == {}
    assert ask(pair.here, pair.near, Dial("connect", "not an address", 1)).results[0].tries == 0


def test_callers_that_say_nothing_do_not_keep_a_peer_out(pair):
    with contextlib.ExitStack() as stack:
        for _ in range(450):
            idle = stack.enter_context(pair.there.namespace.socket(4, socket.SOCK_STREAM))
            idle.connect((str(pair.far.pod.addresses[4]), PEER_PORT))
        assert dial(pair).completed == 4
