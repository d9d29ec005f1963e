"""The controller with a bad config, and with writes that fail."""

import contextlib
import math
import time

from lab.proxy import Proxy
from lab.waiting import wait_for
from netready.util.timetext import timestamp
from netready.version import __version__

EVENTS = "/api/v1/namespaces/default/events"


def fail_a_sandbox(lab, name):
    annotations = {"netready/boot-id": "boot", "netready/agent": __version__}
    lab.api.patch(f"/api/v1/nodes/{name}", {"metadata": {"annotations": annotations}})
    event = {
        "metadata": {"generateName": "sandbox-"},
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": "app"},
        "reason": "FailedCreatePodSandBox",
        "message": 'failed to setup network for sandbox "a": plugin type="bridge" failed (add): no',
        "source": {"component": "kubelet", "host": name},
        "lastTimestamp": timestamp(time.time()),
    }
    lab.api.create(EVENTS, event)


def test_a_lost_answer_keeps_its_event_while_another_node_refuses_every_write(lab):
    refusing, lossy = lab.add_nodes(2)

    def announced():
        events = lab.api.get(EVENTS)["items"]
        names = [event["involvedObject"]["name"] for event in events if event["reason"] == "SandboxFailed"]
        return sorted(name for name in names if name in (refusing.name, lossy.name))

    with contextlib.closing(Proxy(lab.control_plane)) as proxy:
        refused = proxy.refuse(f"PATCH /api/v1/nodes/{refusing.name}[?]", 403, times=math.inf)
        lost = proxy.drop(f"PATCH /api/v1/nodes/{lossy.name}[?].*sandbox-failed", deliver=True)
        for node in (refusing, lossy):
            fail_a_sandbox(lab, node.name)
        controller = lab.start_controller(lossy, port=proxy.port)
        wait_for(lambda: refused.hits and announced(), "the Event", explain=controller.log)
        assert lost.hits
        assert announced() == [lossy.name]
        # The controller acts as soon as its essential watches are in sync, which may be before the others
        # are.
        wait_for(lambda: "netready_controller_in_sync 1.0" in controller.get("/metrics")[1], "every watch")
        metrics = controller.get("/metrics")[1]
        assert 'netready_controller_decisions_total{reason="SandboxFailed"} 1.0' in metrics
        proxy.disarm()
        wait_for(lambda: len(announced()) == 2, "the refused write", explain=controller.log)
        assert controller.stop() == 0


def test_a_replica_with_a_bad_config_stands_by_until_it_is_mended(lab):
    (node,) = lab.add_nodes(1)
    controller = lab.start_controller(node, {"nonsense": 1}, flags=["--survive-bad-config"])
    wait_for(lambda: "stands by" in controller.log(), "the warning", explain=controller.log)
    metrics = controller.get("/metrics")[1]
    assert "netready_controller_leading 0.0" in metrics
    assert "netready_controller_in_sync 0.0" in metrics
    controller.configure({})
    controller.wait_until_leading()
