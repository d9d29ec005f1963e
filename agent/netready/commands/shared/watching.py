"""Keeps a view of the fleet up to date: one watch of the Nodes."""

import asyncio
import time
from collections.abc import AsyncIterator

from msgspec import Struct, field, to_builtins

from netready.commands.shared.cluster import PAGE
from netready.kube.client import NODES, Api
from netready.kube.objects import Metadata, WatchedObject
from netready.kube.watch import Informer
from netready.model import Json
from netready.util.errors import UserError
from netready.util.pacing import Wakeup

# --watch redraws this often even without an event, since a heartbeat that grows old sends no event, and
# neither does an agent in a dry run.
_REDRAW_AT_LEAST_EVERY = 10.0
# A large fleet is slow to sum up, so the pause between two redraws grows with the time that a redraw took.
_SHORTEST_REST, _REST_PER_SECOND_OF_WORK = 1.0, 4


class _NodeMetadata(Metadata, frozen=True):
    name: str = ""
    annotations: dict[str, str] = field(default_factory=dict)


class _NodeStatus(Struct, frozen=True):
    conditions: tuple[Json, ...] = ()


class _TrimmedNode(WatchedObject, frozen=True):
    """A Node without its images and managed fields, which make up most of its size."""

    metadata: _NodeMetadata
    spec: Json = field(default_factory=dict)
    status: _NodeStatus = _NodeStatus()


async def nodes(api: Api) -> AsyncIterator[AsyncIterator[Json] | None]:
    """Yields all the Nodes whenever some have changed, or None while the API server is unavailable."""
    changed = Wakeup()
    informer = Informer(api, NODES, {}, _TrimmedNode, changed.set, per_page=PAGE)
    task = asyncio.create_task(informer.run())

    async def each() -> AsyncIterator[Json]:
        for node in informer.objects:
            yield to_builtins(node)

    try:
        while True:
            await changed.wait(_REDRAW_AT_LEAST_EVERY)
            if informer.refusal:
                raise UserError(informer.refusal)
            started = time.monotonic()
            yield each() if informer.in_sync else None
            await asyncio.sleep(max(_SHORTEST_REST, (time.monotonic() - started) * _REST_PER_SECOND_OF_WORK))
    finally:
        task.cancel()
