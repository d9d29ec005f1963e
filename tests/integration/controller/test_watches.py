"""The controller's watches against the real API server, with objects that a tenant could write."""

import asyncio
import contextlib
import math
import time
import tracemalloc

import pytest

from integration.faults import STARTUP_TAINT
from integration.test_remote_agent import no_proxy_of_the_machines, on_the_laptop  # noqa: F401
from lab.proxy import Proxy
from lab.waiting import wait_for
from netready.controller import sandboxes
from netready.controller.cure_watches import MOST_POD_WATCHES
from netready.controller.watches import Watches
from netready.kube.watch import TenantMirror
from netready.policy.damping import Now
from netready.profiles.settings import Settings

EVENTS = "/api/v1/namespaces/default/events"
PODS = "/api/v1/namespaces/default/pods"
SPEC = {"containers": [{"name": "app", "image": "cni"}], "terminationGracePeriodSeconds": 0}


@pytest.fixture
def create(lab):
    """Creates objects that the lab's reset would leave behind, and deletes them after the test."""
    with contextlib.ExitStack() as stack:

        def create(path, body):
            stack.callback(lab.api.delete, f"{path}/{body['metadata']['name']}")
            return lab.api.create(path, body)

        yield create


def daemon_set(create, name, namespace="default", **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": SPEC | {"hostNetwork": True} | spec}
    body = {"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}}
    return create(f"/apis/apps/v1/namespaces/{namespace}/daemonsets", body)


def pod_of(lab, owner, labelled=None, **spec):
    """The lab has no DaemonSet controller, so the test makes the pod."""
    name, uid = owner["metadata"]["name"], owner["metadata"]["uid"]
    reference = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": uid, "controller": True}
    metadata = {"name": labelled or name, "labels": {"app": labelled or name}, "ownerReferences": [reference]}
    lab.api.create(PODS, {"metadata": metadata, "spec": SPEC | {"nodeName": "a"} | spec})


def watching(lab, check):
    async def work(api):
        watches = Watches(api, lambda: None)
        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            tasks = [group.create_task(mirror.run()) for mirror in watches.all]
            await check(watches)
            for task in tasks:
                task.cancel()

    on_the_laptop(lab, work)


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.05)


def fleet_of(watches):
    return watches.fleet(Now(time.monotonic(), time.time()), Settings(), {})


def cures(watches):
    return {found["metadata"]["name"]: nodes for found, nodes in fleet_of(watches).cure_daemon_sets}


def test_an_untrusted_daemon_set_counts_only_once_its_own_pod_is_a_cure(lab, create):
    daemon_set(create, "trusted", "kube-system")
    vendor, plain, _, _ = (daemon_set(create, name) for name in ("vendor", "plain", "podless", "borrower"))
    pod_of(lab, plain)
    pod_of(lab, vendor, labelled="borrower", hostNetwork=True)

    async def check(watches):
        await until(lambda: cures(watches))
        await asyncio.sleep(1)
        assert cures(watches) == {"trusted": set()}
        pod_of(lab, vendor, hostNetwork=True)
        await until(lambda: cures(watches) == {"trusted": set(), "vendor": {"a"}})
        lab.api.delete(f"{PODS}/vendor")
        await until(lambda: cures(watches) == {"trusted": set(), "vendor": set()})

    watching(lab, check)


def test_many_daemon_sets_leave_connections_free_and_a_trusted_one_comes_first(lab, create):
    for serial in range(110):
        pod_of(lab, daemon_set(create, f"many-{serial}"), hostNetwork=True)

    async def check(watches):
        await until(lambda: len(cures(watches)) >= MOST_POD_WATCHES)
        daemon_set(create, "trusted", "kube-system")
        await until(lambda: "trusted" in cures(watches))
        # This request needs a connection from the pool that the watches use.
        await watches.nodes.read()
        assert len(cures(watches)) == MOST_POD_WATCHES

    watching(lab, check)


def test_a_start_up_taint_times_out_while_the_watches_of_tenants_objects_fail(lab):
    node = lab.add_node(taints=[STARTUP_TAINT])
    with contextlib.closing(Proxy(lab.control_plane)) as proxy:
        refused = proxy.refuse("GET /(api/v1/(events|pods)|apis/apps/v1/daemonsets).*watch=", 500, math.inf)
        controller = lab.start_controller(node, {"timing": {"startupTimeout": "8s"}}, port=proxy.port)
        wait_for(lambda: not node.object.get()["spec"].get("taints"), "the timeout", 30, controller.log)
        assert len(refused.hits) > 3
        assert controller.stop() == 0


def test_huge_objects_take_little_memory_and_hide_no_others(lab, create):
    def event(name, message):
        about = {"kind": "Pod", "namespace": "default", "name": "app"}
        body = {"involvedObject": about, "reason": "FailedCreatePodSandBox", "message": message}
        create(EVENTS, body | {"metadata": {"name": name, "labels": {"test": "huge"}}})

    # JSON takes six bytes for each of these characters.
    huge = "<" * 1_000_000
    for serial in range(12):
        event(f"e{serial:02}", huge if serial % 3 else "small")
    event("last", huge)

    async def work(api):
        selector = {"fieldSelector": sandboxes.SELECTOR, "labelSelector": "test=huge"}
        states = []
        mirror = TenantMirror(api, EVENTS, selector, lambda _: {}, lambda: states.append(mirror.error))
        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            tracemalloc.start()
            try:
                running = group.create_task(mirror.run())
                await until(lambda: mirror.in_sync)
                assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
            finally:
                tracemalloc.stop()
            assert set(mirror.objects) == {f"default/e{serial:02}" for serial in (0, 3, 6, 9)}
            lab.api.patch(f"{EVENTS}/e00", {"message": huge})
            event("after", "small")
            await until(lambda: "default/after" in mirror.objects)
            assert "default/e00" not in mirror.objects
            assert not any(states)
            running.cancel()

    on_the_laptop(lab, work)


def test_a_long_template_is_kept_only_in_a_trusted_namespace(lab, create):
    tolerations = [{"key": f"key-{serial}", "operator": "Exists"} for serial in range(500)]
    daemon_set(create, "trusted", "kube-system", tolerations=tolerations)
    pod_of(lab, daemon_set(create, "long", tolerations=tolerations), hostNetwork=True)
    pod_of(lab, daemon_set(create, "short"), hostNetwork=True)

    async def check(watches):
        await until(lambda: cures(watches).keys() >= {"trusted", "short"})
        await asyncio.sleep(1)
        assert "long" not in cures(watches)

    watching(lab, check)
