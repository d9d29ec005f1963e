"""Supplies probes with the cluster's facts: the Node, its peers, the Service ranges."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from netready import names
from netready.engine import memory
from netready.host.cache import ReadCache
from netready.host.facts import Reply
from netready.host.memory import Memory
from netready.host.view import AgentHost, Read
from netready.kube import objects, pacing
from netready.kube.client import Api
from netready.kube.discovery import Discovery
from netready.kube.errors import ApiError
from netready.kube.fleet_size import FleetSize
from netready.kube.nodes import facts_of
from netready.kube.peers import Peers
from netready.model import Attachment, Json, Verdict
from netready.names import Condition
from netready.policy.node import annotation_of, our_conditions, ours_in
from netready.util.timetext import parse_timestamp

log = logging.getLogger(__name__)


class ClusterReader:
    def __init__(
        self, api: Api, node_name: str, cache: ReadCache, fingerprint: str, state_dir: Path | None = None
    ) -> None:
        self._fingerprint = fingerprint
        self._node_uid = ""
        self._had_memory = False
        self.fleet = FleetSize(api)
        self.peers = Peers(api, node_name, self.fleet)
        self.peers.subscribe(self._set_peers)
        self._discovery = Discovery(api, state_dir)
        self._api = api
        self._cache = cache
        self._attachments: dict[str, Attachment] = {}
        self._discovered = False
        cache.put(AgentHost.cluster.key(), self._discovery.cluster)

    def set_node(self, node: Json) -> None:
        self.peers.follow(node)
        # Some facts of a Node matter only to the agents on other nodes. They are blanked for this agent's own
        # Node, or its own writes to the Node would make its probes run again.
        own = replace(facts_of(node), canary="", trial_left_the_node=None, withdrawn=False, ready_since=0.0)
        self._cache.put(AgentHost.node.key(), own)
        if failed_at := parse_timestamp(annotation_of(node, names.SANDBOX_FAILED_ANNOTATION)):
            self._cache.put(AgentHost.sandbox_failed_at.key(), failed_at)
        published = {
            name: Verdict(condition["status"], condition.get("reason", ""), "")
            for name, condition in our_conditions(node).items()
        }
        for condition in (Condition.CONNECTIVITY, Condition.ROUTES):
            self._cache.put(AgentHost.published.key(condition), published.get(condition))
        known = self._cache.given(AgentHost.memory.key(), Memory())
        has_memory = names.MEMORY_ANNOTATION in ours_in(node, "annotations")
        if self._node_uid != node["metadata"]["uid"]:
            self._node_uid = node["metadata"]["uid"]
            stored = memory.from_node(node, published, self._fingerprint)
            known = Memory(known.seen | stored.seen, stored.inherited)
        elif self._had_memory and not has_memory:
            # The operator has removed the annotation, to make the agent forget what it has seen.
            known = Memory()
        self._had_memory = has_memory
        # A False condition left by the previous agent can show that something once worked on this node, which
        # some probes must know before they may fail. That knowledge is kept only while the condition stays
        # False.
        self._cache.put(
            AgentHost.memory.key(), Memory(known.seen, known.inherited & memory.implied_by(published))
        )

    @property
    def memory_annotation(self) -> str:
        return memory.to_annotation(self._cache.given(AgentHost.memory.key(), Memory()), self._fingerprint)

    @property
    def slow_reads(self) -> dict[Read[..., Any], Callable[..., Awaitable[object]]]:
        """Maps each Host read that needs the API server to the method that answers it."""
        return {
            AgentHost.reread_peers: self._reread_peers,
            AgentHost.attachment: self._attachment,
        }

    async def gather(self, may_wait: bool = True) -> list[ApiError]:
        """Makes one attempt to read each fact that has never been read, and returns the errors.

        With `may_wait`, an agent in a large cluster gives the controller time to assign its peers, instead of
        listing all Nodes to choose them itself.
        """
        wanted: list[Callable[[], Awaitable[None]]] = []
        if self.peers.awaits_first_read:
            wanted.append(partial(self.peers.update, may_wait))
        elif not self.fleet.nodes:
            wanted.append(self.fleet.count_nodes)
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
        await asyncio.gather(self.peers.run(), self._keep_discovering())

    def _set_peers(self) -> None:
        self._cache.put(AgentHost.peers.key(), self.peers.sample)
        self._cache.put(AgentHost.spare_peers.key(), self.peers.spares)
        self._cache.put(AgentHost.saw_all_peers.key(), self.peers.is_whole)

    async def _reread_peers(self, _: object, lost: tuple[str, ...]) -> Reply:
        try:
            await self.peers.confirm(lost)
        except ApiError as error:
            log.debug("%s", error)
            return Reply(error="no answer")
        return Reply()

    async def _attachment(self, _: object, name: str) -> Attachment:
        namespace, _, own_name = name.partition("/")
        try:
            found = await self._api.get(
                f"/apis/k8s.cni.cncf.io/v1/namespaces/{namespace}/network-attachment-definitions/{own_name}"
            )
            objects.checked(found, objects.AttachmentObject)
        except ApiError as error:
            # A NetworkAttachmentDefinition seldom changes, so the last copy stays in use while the API server
            # is away.
            if error.status in (403, 404) or name not in self._attachments:
                self._attachments[name] = Attachment(
                    error="it does not exist" if error.status == 404 else str(error)
                )
        else:
            resource = (found["metadata"].get("annotations") or {}).get("k8s.v1.cni.cncf.io/resourceName", "")
            self._attachments[name] = Attachment(str(found.get("spec", {}).get("config", "")), resource)
        return self._attachments[name]

    async def _keep_discovering(self) -> None:
        await asyncio.sleep(pacing.DISCOVERY_FIRST_PAUSE)
        while True:
            if self._discovered:
                await asyncio.sleep(pacing.DISCOVERY_PERIOD * pacing.DRIFT.draw())
            await pacing.retrying(pacing.RETRY, lambda error: log.debug("%s", error))(self._discover)
            with contextlib.suppress(ApiError):
                await self.fleet.count_nodes()

    async def _discover(self) -> None:
        try:
            await self._discovery.refresh()
            self._discovered = True
        finally:
            self._cache.put(AgentHost.cluster.key(), self._discovery.cluster)
