import pytest

from netready.engine import memory
from netready.host.memory import Memory, Subject
from netready.model import Verdict
from unit.support import node_object

SEEN = Memory().adding(Subject.CONFIG_DIR, "/etc/cni/net.d").adding(Subject.STATUS, "acme")
STATUS_FAILS = {"netready/CNIPluginReady": Verdict("False", "PluginNotAvailable", "")}


def node_with(annotation):
    return node_object(annotations={"netready/seen-working": annotation})


def test_it_comes_back_from_the_node():
    assert memory.from_node(node_with(memory.to_annotation(SEEN, "same")), {}, "same") == SEEN


@pytest.mark.parametrize(
    "annotation", [memory.to_annotation(SEEN, "other"), "", "{", '{"seen": 1}', "[" * 9000]
)
def test_without_a_usable_annotation_only_a_published_failure_counts(annotation):
    found = memory.from_node(node_with(annotation), STATUS_FAILS, "same")
    assert (found.has(Subject.STATUS, "any"), found.has(Subject.CONFIG_DIR, "/etc/cni/net.d")) == (
        True,
        False,
    )


def test_a_condition_that_is_not_false_implies_nothing():
    assert (
        memory.implied_by({"netready/CNIPluginReady": Verdict("Unknown", "PluginNotAvailable", "")}) == set()
    )


def test_the_names_in_an_old_snapshot_are_understood():
    routes = "IPv4 routes to remote peers at ${peer.podCIDR}"
    found = memory.from_old_snapshot(["/etc/cni/net.d", "binaries", "STATUS acme", routes], {})
    assert found == Memory(SEEN.adding(Subject.PEER_ROUTES, routes).seen, frozenset({Subject.BINARIES}))
