"""Supplies probes with the cluster's facts: the Node, its peers, the Service ranges."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from netready import names
from netready.engine import memory
from netready.host import reads
from netready.host.cache import ReadCache
from netready.host.facts import Reply
from netready.host.memory import Memory
from netready.host.reads import Read
from netready.kube import objects
from netready.kube.client import Api
from netready.kube.discovery import Discovery
from netready.kube.errors import ApiError, retrying
from netready.kube.nodes import facts_of
from netready.kube.peers import EarlyRead, PeerSampler, Rereads
from netready.model import Attachment, Json, Node, Verdict
from netready.names import Condition
from netready.policy.node import our_conditions, ours_in

log = logging.getLogger(__name__)

_DISCOVER_EVERY = 900.0


class ClusterReader:
    def __init__(
        self, api: Api, node_name: str, cache: ReadCache, fingerprint: str = "", state_dir: Path | None = None
    ) -> None:
        self._fingerprint = fingerprint
        self._node_uid = ""
        self._had_memory = False
        self.sampler = PeerSampler(api, node_name, self._set_peers)
        self.early_read = EarlyRead(self.sampler)
        self._discovery = Discovery(api, state_dir)
        self._api = api
        self._cache = cache
        self._attachments: dict[str, Attachment] = {}
        self._discovered = False
        self._rereads = Rereads(self.sampler)
        cache.put(reads.CLUSTER.key(), self._discovery.cluster)

    def set_node(self, node: Json) -> None:
        # Without what only its peers go by, so that publishing a verdict is no reason to probe again.
        own = replace(facts_of(node), canary="", trial_left_the_node=None, withdrawn=False, ready_since=0.0)
        self._cache.put(reads.NODE.key(), own)
        published = {
            name: Verdict(one["status"], one.get("reason", ""), "")
            for name, one in our_conditions(node).items()
        }
        for condition in (Condition.CONNECTIVITY, Condition.ROUTES):
            self._cache.put(reads.PUBLISHED.key(condition), published.get(condition))
        known = self._cache.given(reads.MEMORY.key(), Memory())
        has_memory = names.MEMORY_ANNOTATION in ours_in(node, "annotations")
        if self._node_uid != node["metadata"]["uid"]:
            self._node_uid = node["metadata"]["uid"]
            stored = memory.from_node(node, published, self._fingerprint)
            known = Memory(known.seen | stored.seen, stored.inherited)
        elif self._had_memory and not has_memory:
            known = Memory()  # the operator has removed the annotation, to make the agent forget
        self._had_memory = has_memory
        # What is inherited lasts only as long as the failure that implied it.
        self._cache.put(
            reads.MEMORY.key(), Memory(known.seen, known.inherited & memory.implied_by(published))
        )

    @property
    def memory_annotation(self) -> str:
        return memory.to_annotation(self._cache.given(reads.MEMORY.key(), Memory()), self._fingerprint)

    @property
    def slow_reads(self) -> dict[Read[Any], Callable[..., Awaitable[object]]]:
        """The slow reads that the API server answers."""
        return {
            reads.REREAD_PEERS: self._reread_peers,
            reads.FURTHER_PEERS: self._further_peers,
            reads.ATTACHMENT: self._attachment,
        }

    async def gather(self) -> list[ApiError]:
        """One attempt at whatever has never been read."""
        wanted: list[Callable[[], Awaitable[None]]] = []
        if self.sampler.peers is None:
            wanted.append(self.sampler.refresh)
        if not self._discovered:
            wanted.append(self._discover)
        errors = []
        for result in await asyncio.gather(*(read() for read in wanted), return_exceptions=True):
            if isinstance(result, ApiError):
                errors.append(result)
            elif result:
                raise result
        return errors

    async def run(self) -> None:
        await asyncio.gather(self.sampler.run(), self._keep_discovering())

    def _set_peers(self, peers: tuple[Node, ...], saw_all: bool) -> None:
        self._cache.put(reads.PEERS.key(), peers)
        self._cache.put(reads.SAW_ALL_PEERS.key(), saw_all)

    async def _reread_peers(self, _: object, lost: tuple[str, ...]) -> Reply:
        try:
            await (self.early_read.take(lost) or self._rereads.answer())
        except (ApiError, TimeoutError) as error:
            log.debug("%s", error)
            return Reply(error="no answer")
        return Reply()

    async def _further_peers(self, _: object) -> tuple[Node, ...] | None:
        try:
            return await self.sampler.further()
        except (ApiError, TimeoutError) as error:
            log.debug("%s", error)
            return None

    async def _attachment(self, _: object, name: str) -> Attachment:
        namespace, _, own_name = name.partition("/")
        try:
            found = await self._api.get(
                f"/apis/k8s.cni.cncf.io/v1/namespaces/{namespace}/network-attachment-definitions/{own_name}"
            )
            objects.checked(found, objects.AttachmentObject)
        except ApiError as error:
            # A definition seldom changes, so the last one outlasts an outage.
            if error.status in (403, 404) or name not in self._attachments:
                self._attachments[name] = Attachment(
                    error="it does not exist" if error.status == 404 else str(error)
                )
        else:
            resource = (found["metadata"].get("annotations") or {}).get("k8s.v1.cni.cncf.io/resourceName", "")
            self._attachments[name] = Attachment(str(found.get("spec", {}).get("config", "")), resource)
        return self._attachments[name]

    async def _keep_discovering(self) -> None:
        await asyncio.sleep(5)
        while True:
            if self._discovered:
                await asyncio.sleep(_DISCOVER_EVERY * random.uniform(1, 1.2))
            await retrying(lambda error: log.debug("%s", error))(self._discover)
            with contextlib.suppress(ApiError):
                await self.sampler.recount()

    async def _discover(self) -> None:
        try:
            await self._discovery.refresh()
            self._discovered = True
        finally:
            self._cache.put(reads.CLUSTER.key(), self._discovery.cluster)
