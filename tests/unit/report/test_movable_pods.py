import pytest

from netready.report.movable_pods import has_nowhere_to_go
from netready.report.scheduling import REQUIRED

ANY_NAME = {"key": "metadata.name", "operator": "NotIn", "values": ["other"]}


def node(system, *taints):
    metadata = {"name": system, "labels": {"kubernetes.io/os": system}}
    return {
        "metadata": metadata,
        "spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]},
    }


@pytest.mark.parametrize(("own", "other"), [("linux", "windows"), ("windows", "linux")])
def test_a_node_of_the_other_operating_system_is_no_place_to_go(own, other):
    pod, broken = {"metadata": {}, "spec": {}}, node(own, "netready/cni")
    assert has_nowhere_to_go(pod, [], broken, [node(other)]) == "no healthy node would take its successor"
    assert has_nowhere_to_go(pod, [], broken, [node(other), node(own)]) == ""


@pytest.mark.parametrize(("others", "may_go"), [([], False), ([{"matchFields": [ANY_NAME]}], True)])
def test_an_empty_term_of_a_node_affinity_matches_no_node(others, may_go):
    required = {REQUIRED: {"nodeSelectorTerms": [{}, *others]}}
    pod = {"metadata": {}, "spec": {"affinity": {"nodeAffinity": required}}}
    assert (has_nowhere_to_go(pod, [], node("linux", "netready/cni"), [node("linux")]) == "") is may_go
