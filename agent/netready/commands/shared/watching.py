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

# A heartbeat that has grown old sends no event, and neither does an agent in a dry run.
_AT_LEAST_EVERY = 10.0
_SHORTEST_REST, _REST_PER_SECOND_OF_WORK = 1.0, 4


class _Metadata(Metadata, frozen=True):
    name: str = ""
    annotations: dict[str, str] = field(default_factory=dict)


class _Status(Struct, frozen=True):
    conditions: tuple[Json, ...] = ()


class _Node(WatchedObject, frozen=True):
    """Without its images and managed fields, which are most of it."""

    metadata: _Metadata
    spec: Json = field(default_factory=dict)
    status: _Status = _Status()


async def nodes(api: Api) -> AsyncIterator[AsyncIterator[Json] | None]:
    """All the Nodes, again whenever some have changed. None while the API server is away."""
    changed = Wakeup()
    informer = Informer(api, NODES, {}, _Node, changed.set, per_page=PAGE)
    task = asyncio.create_task(informer.run())

    async def each() -> AsyncIterator[Json]:
        for node in informer.objects:
            yield to_builtins(node)

    try:
        while True:
            await changed.wait(_AT_LEAST_EVERY)
            if informer.refusal:
                raise UserError(informer.refusal)
            started = time.monotonic()
            yield each() if informer.in_sync else None
            await asyncio.sleep(max(_SHORTEST_REST, (time.monotonic() - started) * _REST_PER_SECOND_OF_WORK))
    finally:
        task.cancel()
