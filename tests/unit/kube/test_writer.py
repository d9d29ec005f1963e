"""A round of writes that admission control keeps denying."""

import asyncio
from types import SimpleNamespace

import pytest

from netready.kube.errors import ApiError
from netready.kube.events import Events
from netready.kube.watch import NodeWatch
from netready.kube.writer import LostRace, NodeWriter, Verdicts, WriterContext
from netready.policy.conditions import judge
from netready.policy.node_status import ProofEntries
from unit.support import at, findings, judged, node_object, settings_of


class Denying:
    """In place of the API server: it denies each patch of the taints."""

    credentials = SimpleNamespace(namespace="netready")

    def __init__(self, node):
        self._node = node

    async def throttling(self):
        pass

    async def get(self, *_):
        return {"metadata": {"resourceVersion": "1"}, "items": []}

    async def send(self, _method, path, *_):
        if not path.endswith("/status"):
            raise ApiError(403, 'admission webhook "house rules" denied the request')
        return self._node


def test_a_denied_renaming_of_the_soft_taint_is_not_taken_for_a_race_again_and_again():
    node = node_object([{"key": "netready/suspect", "effect": "PreferNoSchedule"}])
    settings = settings_of({"taints": {"keys": {"suspect": "example.com/suspect"}}})
    verdicts = Verdicts("u1", judge(judged(), findings(ROUTES="fail"), settings, at(1)), settings)
    api = Denying(node)
    context = WriterContext(api, NodeWatch(api, "n1", lambda: None), None, Events(api, float), print, "boot")
    writer = NodeWriter(context, node, lambda: (node, verdicts))

    with pytest.raises(LostRace):
        asyncio.run(writer.write(ProofEntries()))
    with pytest.raises(ApiError, match="house rules"):
        asyncio.run(writer.write(ProofEntries()))
