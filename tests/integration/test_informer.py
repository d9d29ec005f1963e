"""An Informer against the real API server."""

import asyncio

from integration.test_remote_agent import no_proxy_of_the_machines, on_the_laptop  # noqa: F401
from netready.kube.client import NODES
from netready.kube.objects import WatchedObject
from netready.kube.watch import Informer


def test_the_owner_is_told_of_each_object_that_changed_in_a_field_of_its_type(lab):
    def create(name):
        lab.api.create(NODES, {"metadata": {"name": name, "labels": {"is": name}}})

    def label(node):
        return node and node.metadata.labels["is"]

    async def follow(api):
        changes = asyncio.Queue()

        async def next_changes(count):
            return [await changes.get() for _ in range(count)]

        informer = Informer(
            api,
            NODES,
            {},
            WatchedObject,
            lambda: None,
            on_object=lambda before, after: changes.put_nowait((label(before), label(after))),
            per_page=2,
        )
        assert not informer.in_sync
        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            running = group.create_task(informer.run())
            assert await next_changes(5) == [(None, name) for name in "abcde"]
            assert informer.in_sync

            lab.api.patch(f"{NODES}/a", {"metadata": {"annotations": {"not": "in the type"}}})
            lab.api.patch(f"{NODES}/b", {"metadata": {"labels": {"is": "changed"}}})
            lab.api.delete(f"{NODES}/c")
            assert await next_changes(2) == [("b", "changed"), ("c", None)]
            running.cancel()

        # A new list must make up for what happened while no watch was open.
        lab.api.delete(f"{NODES}/d")
        create("f")
        await informer.read()
        assert [changes.get_nowait() for _ in range(changes.qsize())] == [("d", None), (None, "f")]

    for name in "abcde":
        create(name)
    on_the_laptop(lab, follow)
