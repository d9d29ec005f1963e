"""A condition that nothing has tested is absent, and holds nothing up."""

import json

import pytest
from msgspec.structs import replace

from netready.host.view import AgentHost
from netready.model import Findings, Outcome, untested
from netready.names import Condition
from netready.policy.conditions import Judgement, judge
from netready.profiles.settings import Settings
from netready.proof.reports import TrialView
from unit.support import RESULTS, at, probe_all, put, put_plugins

ACME = {"type": "acme"}
PTP = {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.9.0.0/24"}}
PORTMAP = {"type": "portmap"}


def judged(root, *plugins, version="1.0.0", mute=(), **options):
    config = {"cniVersion": version, "name": "net", "plugins": plugins}
    put(root, "/etc/cni/net.d/10-net.conflist", config)
    put_plugins(root, "loopback", "host-local", "dhcp", *(plugin["type"] for plugin in plugins))
    for name in mute:
        put(root, f"/opt/cni/bin/{name}", "#!/bin/sh\nexit 127\n", 0o755)
    found = probe_all(root, **options)
    # The host's probes are about the machine that runs this test.
    own = tuple(
        one for one in found.outcomes if one.condition not in (Condition.HOST_NETWORK, Condition.KERNEL)
    )
    return judge(Judgement(), replace(found, outcomes=own), Settings(), at(0))


def test_an_unknown_cni_is_ready_at_once_on_what_was_tested(tmp_path):
    judgement = judged(tmp_path, ACME)
    assert judgement.verdicts.keys() == {"netready/PodNetworkReady", Condition.CNI_CONFIG}
    assert judgement.ready and judgement.fit


def test_a_warning_is_no_test(tmp_path):
    put(tmp_path, "/var/lib/cni/results/empty", "")
    given = {
        AgentHost.has_trials.key(): True,
        AgentHost.trial.key(): TrialView(add_failure="a pod got no network"),
    }
    assert judged(tmp_path, ACME, given=given).status(Condition.CNI_PLUGIN) is None


def test_a_trial_pod_is_one(tmp_path):
    given = {AgentHost.has_trials.key(): True, AgentHost.trial.key(): TrialView(sandbox="works")}
    assert judged(tmp_path, ACME, given=given).status(Condition.CNI_PLUGIN) == "True"


@pytest.mark.parametrize(
    ("plugins", "options", "status"),
    [
        ((PTP, PORTMAP), {}, "True"),
        ((PTP, ACME), {}, None),
        ((PTP | {"ipam": {"type": "dhcp"}},), {}, None),
        ((ACME, PORTMAP), {"version": "1.1.0"}, "True"),
        ((ACME, PORTMAP), {"version": "1.1.0", "mute": ["acme"]}, None),
    ],
    ids=json.dumps,
)
def test_the_plugin_is_ready_only_if_it_says_so_or_needs_no_daemon(tmp_path, plugins, options, status):
    assert judged(tmp_path, *plugins, **options).status(Condition.CNI_PLUGIN) == status


def test_a_probe_that_cannot_vouch_still_fails_and_recovers():
    def after(before, grade, seconds):
        outcome = Outcome("probe", Condition.ROUTES, untested(RESULTS[grade]))
        return judge(before, Findings((outcome,)), Settings(), at(seconds))

    broken = after(Judgement(), "fail", 0)
    mending = after(broken, "pass", 1)
    mended = after(mending, "pass", 1000)
    assert [one.status(Condition.ROUTES) for one in (broken, mending, mended)] == ["False", "False", None]
    assert mended.ready
