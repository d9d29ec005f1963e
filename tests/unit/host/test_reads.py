"""A declared read has an answer on a real node, and the key under which released snapshots hold it."""

import inspect

import pytest

from netready.host.facts import ONCE, Pace
from netready.host.linux.source import LinuxSource
from netready.host.view import READS, AgentHost

DELEGATED = {"reread_peers", "attachment", "python_plugin", "python_probe"}
# tests/integration/windows makes these.
OF_WINDOWS = {"hns_networks"}
PACE = Pace.every(5)


class Echo:
    def ask(self, key, pace=None):
        return key, pace

    def given(self, key, default):
        return key, default


@pytest.mark.parametrize("name", [name for name, read in READS.items() if not read.given])
def test_a_real_node_answers_a_read_with_the_arguments_of_its_key(name):
    if name in DELEGATED | OF_WINDOWS:
        assert not hasattr(LinuxSource, name)
        return
    declared = inspect.signature(READS[name]).parameters
    answer = getattr(LinuxSource, name)
    # The source's method takes the topics as well.
    assert len(inspect.signature(answer).parameters) == len(declared) + READS[name].pace_in_key
    assert inspect.iscoroutinefunction(answer) == ("pace" in declared)


def test_a_key_has_every_argument_in_the_declared_order():
    host = AgentHost(Echo())
    assert host.route(arriving_on="cni0", to="10.0.0.1") == (("route", "10.0.0.1", "", "cni0"), None)
    assert host.execute(("true",), {"A": "b"}, 1, PACE) == (
        ("execute", ("true",), (("A", "b"),), 1, PACE),
        PACE,
    )
    assert host.attachment("macvlan", ONCE) == (("attachment", "macvlan"), ONCE)
    assert host.saw_all_peers() == (("saw_all_peers",), True)


def test_a_vendor_may_make_only_the_reads_of_its_api():
    assert AgentHost.text.public
    assert not AgentHost.own_text.public
    assert not AgentHost.execute.public
