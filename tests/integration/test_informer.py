"""An Informer against the real API server."""

import asyncio

from integration.test_remote_agent import no_proxy_of_the_machines, on_the_laptop  # noqa: F401
from netready.kube.client import NODES
from netready.kube.objects import WatchedObject
from netready.kube.watch import Informer


def test_the_owner_is_told_of_each_change_in_a_field_of_its_type(lab):
    def create(name):
        lab.api.create(NODES, {"metadata": {"name": name, "labels": {"is": name}}})

    async def follow(api):
        changes = asyncio.Queue()

        def labels():
            return "".join(sorted(node.metadata.labels["is"] for node in informer.objects))

        informer = Informer(api, NODES, {}, WatchedObject, lambda: changes.put_nowait(labels()), per_page=2)
        assert not informer.in_sync
        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            running = group.create_task(informer.run())
            assert await changes.get() == "abcde"
            assert informer.in_sync

            lab.api.patch(f"{NODES}/a", {"metadata": {"annotations": {"not": "in the type"}}})
            lab.api.patch(f"{NODES}/b", {"metadata": {"labels": {"is": "x"}}})
            lab.api.delete(f"{NODES}/c")
            assert [await changes.get(), await changes.get()] == ["acdex", "adex"]
            running.cancel()

        # A new list must make up for what happened while no watch was open.
        lab.api.delete(f"{NODES}/d")
        create("f")
        await informer.read()
        assert labels() == "aefx"

    for name in "abcde":
        create(name)
    on_the_laptop(lab, follow)
