"""Taints: who may add and lift which, and what the scheduler makes of them."""

import itertools
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.faults import CNI_TAINT, STARTUP_TAINT, SUSPECT_TAINT, break_cni, mend_cni, wait_until_gated
from lab.api import ApiError
from lab.nodeobject import taint_keys
from lab.waiting import holds, wait_for


def test_the_scheduler_holds_a_pod_back_until_the_repair(lab, node, agent):
    break_cni(node)
    wait_until_gated(node)
    assert node.object.get()["spec"]["taints"] == [{"key": CNI_TAINT, "effect": "NoSchedule"}]
    lab.control_plane.start_scheduler()
    lab.create_pod("web")
    assert "taint" in wait_for(lambda: lab.scheduling_refusal("web"), "the scheduler to refuse")
    assert lab.placement("web") is None

    mend_cni(node)
    assert wait_for(lambda: lab.placement("web"), "the scheduler to place the pod") == node.name


def test_the_startup_taint_stays_alone_until_the_network_is_ready(lab):
    node = lab.add_node(taints=[STARTUP_TAINT, "example.com/booting", "example.com/other"])
    break_cni(node)
    with node.object.watch() as history:
        lab.start_agent(node, {"taints": {"startupKeys": ["example.com/booting"]}})
        node.object.wait_for_condition("PodNetworkReady", "False")
        holds(lambda: {STARTUP_TAINT, "example.com/booting"} < node.object.taints(), "start-up taints stay")

        mend_cni(node)
        node.object.wait_for_taints("example.com/other")
    assert not any(CNI_TAINT in taint_keys(event["object"]) for event in history)


def test_a_late_startup_taint_is_lifted_every_time(node, agent):
    for _ in range(10):
        node.object.add_taint(STARTUP_TAINT)
        node.object.wait_for_taints()


def test_forty_rival_taints_survive_while_ours_flaps(node, agent):
    def add_ten(writer):
        keys = [f"rival-{writer}.example.com/taint-{index}" for index in range(10)]
        for key in keys:
            node.object.add_taint(key)
            time.sleep(0.05)  # spread the writes over several flaps
        return keys

    with ThreadPoolExecutor(4) as pool:
        rivals = [pool.submit(add_ten, writer) for writer in range(4)]
        for flaps in itertools.count(1):
            break_cni(node)
            wait_for(lambda: CNI_TAINT in node.object.taints(), "our taint")
            mend_cni(node)
            wait_for(lambda: CNI_TAINT not in node.object.taints(), "our taint to go")
            if flaps >= 3 and all(rival.done() for rival in rivals):
                break
    added = {key for rival in rivals for key in rival.result()}
    assert len(added) == 40
    assert node.object.taints() == added


@pytest.mark.parametrize("broken", [False, True], ids=["healthy", "broken"])
@pytest.mark.unforked
def test_a_restart_changes_no_taint_and_no_transition_time(lab, node, broken):
    def published(manifest):
        conditions = manifest["status"]["conditions"]
        states = {found["type"]: (found["status"], found["lastTransitionTime"]) for found in conditions}
        return taint_keys(manifest), manifest["metadata"]["labels"], states

    verdict = "False" if broken else "True"
    if broken:
        break_cni(node)
    # With real damping, an agent that forgot the Node's state would show it.
    agent = lab.start_agent(node, {"timing": {"failAfter": "10s", "recoverAfter": "5s"}})
    if broken:
        wait_until_gated(node)
    else:
        agent.wait_until_ready()
    time.sleep(1.1)  # transition times are whole seconds

    with node.object.watch() as history:
        for number in (signal.SIGTERM, signal.SIGKILL):
            agent.stop(number)
            agent.start().wait_for_verdict("PodNetworkReady", verdict)
            agent.wait_for_publishing("ok")
        before = published(history[0]["object"])
        holds(lambda: published(node.object.get()) == before, "the Node stays as it was")
    assert [published(event["object"]) for event in history] == [before] * len(history)


def test_with_taints_disabled_none_is_added_and_old_ones_are_lifted(lab):
    node = lab.add_node(taints=[STARTUP_TAINT, "netready/datapath"])
    lab.start_agent(node, {"taints": {"enabled": False}}).wait_until_ready()
    node.object.wait_for_taints()

    break_cni(node)
    node.object.wait_for_condition("CNIConfigReady", "False")
    holds(lambda: node.object.taints() == set(), "no taint")


def test_a_renamed_taint_is_added_and_lifted(lab, node):
    lab.start_agent(node, {"taints": {"keys": {"cni": "example.com/no-cni"}}}).wait_until_ready()
    break_cni(node)
    node.object.wait_for_taints("example.com/no-cni")
    mend_cni(node)
    node.object.wait_for_taints()


def test_damping_delays_both_the_taint_and_its_lifting(lab, node):
    agent = lab.start_agent(node, {"timing": {"failAfter": "1h"}}).wait_until_ready()
    break_cni(node)
    agent.wait_for_status(
        lambda status: any(probe["result"] == "fail" for probe in status["probes"]), "a failure"
    )
    node.object.wait_for_taints(SUSPECT_TAINT)
    holds(lambda: node.object.taints() == {SUSPECT_TAINT}, "no hard taint within failAfter")
    mend_cni(node)

    agent.stop()
    agent.configure({"timing": {"failAfter": "1s", "recoverAfter": "1s"}})
    agent.start().wait_until_ready()
    node.object.wait_for_taints()
    for change, taints in ((break_cni, [CNI_TAINT]), (mend_cni, [])):
        started = time.monotonic()
        change(node)
        node.object.wait_for_taints(*taints)
        assert time.monotonic() - started >= 1


@pytest.fixture
def soft_taints_denied(lab, node):
    """An operator's own admission policy, which allows no PreferNoSchedule taint."""
    admission, metadata = "/apis/admissionregistration.k8s.io/v1", {"name": "no-soft-taints"}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}
    allowed = "!has(object.spec.taints) || object.spec.taints.all(t, t.effect != 'PreferNoSchedule')"
    specs = {
        "validatingadmissionpolicies": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": allowed, "message": "the house rules forbid soft taints"}],
        },
        "validatingadmissionpolicybindings": {"policyName": metadata["name"], "validationActions": ["Deny"]},
    }

    def is_denied():
        soft = {"spec": {"taints": [{"key": "example.com/soft", "effect": "PreferNoSchedule"}]}}
        try:
            lab.api.patch(f"/api/v1/nodes/{node.name}?dryRun=All", soft)
        except ApiError as error:
            return "house rules" in str(error)
        return False

    try:
        for kind, spec in specs.items():
            lab.api.create(f"{admission}/{kind}", {"metadata": metadata, "spec": spec})
        wait_for(is_denied, "the policy to take effect")
        yield
    finally:
        for kind in specs:
            lab.api.delete(f"{admission}/{kind}/{metadata['name']}")
        wait_for(lambda: not is_denied(), "the policy to end")


@pytest.mark.usefixtures("soft_taints_denied")
def test_a_denied_soft_taint_is_reported_as_such_and_holds_up_no_other_write(lab, node):
    # The damping makes the agent want the soft taint before the hard one.
    agent = lab.start_agent(node, {"timing": {"failAfter": "2s", "recoverAfter": "1s"}}).wait_until_ready()

    break_cni(node)

    wait_until_gated(node)
    assert node.object.taints() == {CNI_TAINT}
    (denial,) = (line for line in agent.log().splitlines() if "house rules" in line)
    assert "soft taint, which admission control denied" in denial

    mend_cni(node)

    node.object.wait_for_taints()
    agent.wait_for_publishing("ok")


def test_a_denied_renaming_of_the_soft_taint_is_not_taken_for_a_race(lab, node, request):
    timing = {"failAfter": "1h", "recoverAfter": "1s"}
    agent = lab.start_agent(node, {"timing": timing}).wait_until_ready()
    break_cni(node)
    node.object.wait_for_taints(SUSPECT_TAINT)
    agent.stop()
    request.getfixturevalue("soft_taints_denied")

    agent.configure({"timing": timing, "taints": {"keys": {"suspect": "example.com/suspect"}}})
    agent.start()

    assert "house rules" in agent.wait_for_publishing("retrying")["publishing"]["error"]
    assert node.object.taints() == {SUSPECT_TAINT}

    mend_cni(node)

    node.object.wait_for_taints()
    agent.wait_for_publishing("ok")
