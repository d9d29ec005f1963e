"""What the canary's results, the controller's charges and a trial add up to."""

import asyncio

import pytest
from msgspec.structs import replace

from netready.engine.catalog import Catalog
from netready.engine.formats import SettingsFormat
from netready.engine.runner import Engine
from netready.host.cache import ReadCache
from netready.host.facts import Reply
from netready.host.memory import Memory, Subject
from netready.model import Findings, Grade, Node, Outcome, Verdict, failed, passed
from netready.names import Condition
from netready.policy.conditions import Judgement, judge
from netready.policy.damping import Now
from netready.probes.packets import diagnosis
from netready.proof.reports import TrialView
from netready.proof.surveys import Blame, CanaryView, Charge, Dependency, Hops, PodPath, Survey, caller_name
from netready.testing import FakeHost

PEERS = tuple(f"n{n}" for n in range(2, 10))
OUT, IN = Charge("out", 4, PEERS), Charge("in", 4, PEERS)
HEARD = tuple(caller_name(name, 4) for name in PEERS)
GATED = Verdict("False", "NoPath", "")


def view(*states, charges=(), excused=(), heard=HEARD, checks=None, path=None, **survey):
    """The last state stands for the rest of the eight peers."""
    states = [*states, *states[-1:] * (len(PEERS) - len(states))]
    paths = tuple(PodPath(PEERS[n], f"10.244.{n}.2", state, **path or {}) for n, state in enumerate(states))
    found = {name: Dependency("x", works) for name, works in ({"from-node": True} | (checks or {})).items()}
    return CanaryView(
        "reporting", Survey(paths=paths, checks=found, **survey), Blame(charges, excused), heard
    )


class Source:
    def __init__(self, replies):
        self.replies = replies

    def read(self, key, topics):
        return FakeHost()._node.read(key, topics)

    async def fetch(self, key, topics):
        return self.replies.get(str(key[1]).rpartition("/")[2], Reply(error="connection refused"))


def result_of(
    seen, probe="canary/peers", confirmed=False, trials=True, published=None, replies=None, trial=None
):
    async def play():
        answered = asyncio.Event()
        cache = ReadCache(Source(replies or {}), answered.set)
        given = {
            ("node",): Node("n1"),
            ("peers",): tuple(Node(name) for name in PEERS),
            ("has_canary",): True,
            ("has_trials",): trials,
            ("canary",): seen,
            ("trial",): trial or TrialView(confirmed=(probe,) * confirmed),
            ("published", Condition.CONNECTIVITY): published,
            ("memory",): Memory(frozenset({(Subject.KUBE_PROXY, "")})),
        }
        for key, value in given.items():
            cache.put(key, value)
        findings = await Engine(cache, lambda _: SettingsFormat(), Catalog(fixed=[])).settle(answered)
        await cache.close()
        return next(one.result for one in findings.outcomes if one.name == probe)

    return asyncio.run(play())


def standing(*arguments, **options):
    result = result_of(*arguments, **options)
    return ("suspect" if result.unconfirmed else "gate") if result.grade is Grade.FAIL else result.grade.value


@pytest.mark.parametrize(
    ("seen", "before_the_trial", "after_it"),
    [
        pytest.param(view("ok"), "pass", "pass", id="healthy"),
        pytest.param(view("dead", "ok"), "warn", "warn", id="one peer is broken"),
        pytest.param(view("ok", "dead"), "warn", "warn", id="most peers are lost, and nobody is charged"),
        pytest.param(view("dead", "trying"), "skipped", "skipped", id="the spare peers are being tried"),
        pytest.param(view("dead"), "suspect", "suspect", id="no controller"),
        pytest.param(view("dead", excused=("out",)), "warn", "warn", id="the cluster's fault"),
        pytest.param(view("dead", charges=(OUT,)), "suspect", "gate", id="cut off"),
        pytest.param(view("ok", "ok", "dead", charges=(OUT,)), "suspect", "gate", id="the smaller side"),
        pytest.param(view("ok", charges=(OUT,)), "pass", "pass", id="a charge outlives the fault"),
        pytest.param(view("lossy", charges=(OUT,)), "suspect", "suspect", id="slight loss"),
        pytest.param(view("very-lossy", charges=(OUT,)), "suspect", "gate", id="heavy loss"),
        pytest.param(view("ok", charges=(IN,), heard=()), "suspect", "gate", id="nobody gets in"),
        pytest.param(view("ok", charges=(IN,)), "pass", "pass", id="peers get in again"),
        pytest.param(
            view("ok", charges=(IN,), heard=tuple(caller_name(name, 6) for name in PEERS)),
            "suspect",
            "gate",
            id="only the other family gets in",
        ),
        pytest.param(view("ok", heard=()), "pass", "pass", id="nobody watches the node"),
        pytest.param(view("ok", path={"loses_udp": True}), "warn", "warn", id="UDP alone"),
        pytest.param(view("ok", path={"small_mtu": 1300}), "warn", "warn", id="a clamped MSS"),
    ],
)
def test_a_gate_needs_a_charge_and_a_trial(seen, before_the_trial, after_it):
    assert (standing(seen), standing(seen, confirmed=True)) == (before_the_trial, after_it)
    assert standing(seen, trials=False) == after_it


@pytest.mark.parametrize(
    ("seen", "holds"),
    [
        pytest.param(view("dead", excused=("out",)), True, id="its peers have broken too"),
        pytest.param(view("ok", "dead"), True, id="the charge is withdrawn"),
        pytest.param(view("ok", heard=()), True, id="nobody has got in yet"),
        pytest.param(CanaryView("silent"), True, id="its canary is gone"),
        pytest.param(view("ok", "dead", excused=("out",)), False, id="it works, and its peers are broken"),
        pytest.param(view("dead", "ok"), False, id="it works"),
    ],
)
def test_only_success_ends_the_failure_of_a_gated_node(seen, holds):
    assert (result_of(seen, published=GATED).grade is Grade.FAIL) is holds


@pytest.mark.parametrize("seen", [view("dead", "ok"), view("ok", "dead", excused=("out",))])
def test_a_node_whose_peers_are_at_fault_is_not_told_to_restart_its_cni(seen):
    result = result_of(seen)

    assert result.message.endswith("the fault is likely on their side")
    assert "netready explain" in result.remedy and "restart" not in result.remedy.lower()
    assert "restart the CNI" in result_of(view("ok", "dead")).remedy


@pytest.mark.parametrize("check", ["dns", "service", "external"])
def test_a_shared_target_fails_a_node_only_if_it_is_charged(check):
    probe = f"canary/{check}"
    assert standing(view("ok", checks={check: False}), probe, confirmed=True) == "warn"
    charged = view("ok", checks={check: False}, charges=(Charge(check),))
    assert (standing(charged, probe), standing(charged, probe, confirmed=True)) == ("suspect", "gate")
    assert standing(view("ok", checks={check: True}, charges=(Charge(check),)), probe) == "pass"


def test_a_canary_that_is_silent_is_a_doubt_and_one_that_the_node_cannot_reach_a_failure():
    silent = result_of(CanaryView("absent"), "canary/node")
    assert (silent.grade, silent.reason, silent.vouches) == (Grade.WARN, "CanarySilent", False)
    assert standing(CanaryView("absent")) == "skipped"
    assert standing(view("trying", checks={"from-node": False}), "canary/node") == "suspect"


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ({"livez": Reply(status=503, body='{"lastUpdated": 1}')}, ("suspect", "gate")),
        (
            {"livez": Reply(status=404), "healthz": Reply(status=503, body='{"lastUpdated": 1}')},
            ("warn", "warn"),
        ),
        ({}, ("warn", "warn")),
    ],
)
def test_only_kube_proxys_own_word_and_a_dead_service_gate_a_node(replies, expected):
    options = {"probe": "canary/kube-proxy", "replies": replies}
    charged = view("ok", charges=(Charge("new-service", trial=True),))
    assert (
        standing(view("ok"), confirmed=True, **options),
        standing(charged, confirmed=True, **options),
    ) == expected


@pytest.mark.parametrize(
    ("hops", "cause"),
    [
        (Hops(False, True, True), "this node does not forward its pods' packets: "),
        (Hops(False, False, False), "the node itself does not reach those nodes: "),
        (Hops(True, False, True), "the routes or tunnel between their pods do not work: "),
        (Hops(True, True, True), "only packets from pod to pod are dropped: "),
    ],
)
def test_the_message_says_what_the_hops_mean(hops, cause):
    assert cause in result_of(view("dead", path={"hops": hops})).message


def test_loss_is_reported_with_its_share_and_not_as_a_matter_of_mtu():
    result = result_of(view("very-lossy", path={"loss": 50}))
    assert (result.reason, result.message[:9]) == ("PacketLoss", "about 50%")
    assert "MTU" not in result.remedy


def test_a_service_that_is_lost_for_want_of_masquerading_has_the_same_remedy_and_command():
    seen = view("ok")
    seen.survey.checks["service"] = Dependency("x", False, only_the_node_gets_there=True)
    service, masquerade = (result_of(seen, f"canary/{name}") for name in ("service", "masquerade"))
    assert "spec.nodeName=n1" in service.remedy
    assert service.remedy == masquerade.remedy


def test_an_unconfirmed_failure_never_turns_a_condition_false_nor_ends_one():
    confirmed = failed("NoPath", "")
    suspected = replace(confirmed, unconfirmed=True)
    story = [
        (0, passed(""), "True", False),
        (1, suspected, "True", True),
        (600, suspected, "Unknown", True),
        (601, confirmed, "False", True),
        (602, suspected, "False", True),
        (900, suspected, "False", True),
        (901, passed(""), "False", False),
        (910, passed(""), "True", False),
        (911, suspected, "True", True),
        (999, suspected, "Unknown", True),
    ]
    judgement = Judgement()
    for at, result, status, is_suspect in story:
        findings = Findings((Outcome("canary/peers", Condition.CONNECTIVITY, result),))
        judgement = judge(judgement, findings, SettingsFormat(), Now(at, at))
        assert (at, judgement.status(Condition.CONNECTIVITY), judgement.suspect) == (at, status, is_suspect)


@pytest.mark.parametrize(
    ("trial", "charged", "published", "expected"),
    [
        (TrialView(), True, None, "skipped"),
        (TrialView(new_pod_fails=("out",)), False, None, "suspect"),
        (TrialView(new_pod_fails=("out",)), True, None, "gate"),
        (TrialView(new_pod_fails=("out",), new_pod_excused=True), False, None, "warn"),
        (TrialView(new_pod_fails=("out",), new_pod_excused=True), False, GATED, "suspect"),
    ],
)
def test_a_trial_pod_that_fails_alone_gates_its_node_only_if_one_works_elsewhere(
    trial, charged, published, expected
):
    seen = view("ok", charges=(Charge("out", trial=True),) * charged)
    assert standing(seen, "trial/new-pod", published=published, trial=trial) == expected


def test_dns_that_is_down_everywhere_holds_only_a_gate_that_was_for_dns():
    seen = view("ok", checks={"dns": False})
    assert standing(seen, "canary/dns", published=GATED) == "warn"
    assert standing(seen, "canary/dns", published=Verdict("False", "DNSFailing", "")) == "suspect"


CHECK_FIRST = "When `netready check` runs as root on this node"


@pytest.mark.parametrize(
    "hops",
    [
        None,
        Hops(node_to_peer_pod=True, pod_to_peer_node=False),
        Hops(node_to_peer_pod=True, pod_to_peer_node=True),
        Hops(node_to_peer_pod=False, node_to_peer_node=True),
    ],
)
def test_a_dead_path_sends_the_reader_to_check_before_a_restart(hops):
    # An excused fault only warns, so it does not take the remedy of a failing probe of the host.
    remedy = result_of(view("dead", excused=("out",), path={"hops": hops})).remedy
    assert remedy.startswith(CHECK_FIRST) and "restart the CNI's pod" in remedy


def test_a_node_that_lets_nobody_in_sends_the_reader_to_check():
    assert diagnosis.of_paths_in(4, IN).remedy.startswith(CHECK_FIRST)


def test_a_failing_probe_of_the_host_gives_the_cause_and_the_remedy():
    result = result_of(view("dead"))
    assert "found by the probe node/loopback: " in result.message and CHECK_FIRST not in result.remedy
