"""Supplies probes with the cluster's facts: the Node, its peers, the Service ranges."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Awaitable, Callable
from pathlib import Path
from weakref import WeakSet

from msgspec.structs import replace

from netready.host.facts import Reply
from netready.host.memo import Memo
from netready.kube import shapes
from netready.kube.client import Api
from netready.kube.discovery import Discovery
from netready.kube.errors import ApiError, retrying
from netready.kube.nodes import facts_of
from netready.kube.peers import PeerSampler
from netready.model import Attachment, Json, Verdict
from netready.names import Condition
from netready.policy.conditions import our_conditions

log = logging.getLogger(__name__)

_DISCOVER_EVERY = 900.0


class ClusterFacts:
    def __init__(self, api: Api, node_name: str, memo: Memo, state_dir: Path | None = None) -> None:
        self.sampler = PeerSampler(api, node_name, lambda peers: memo.put(("peers",), peers))
        self._discovery = Discovery(api, state_dir)
        self._api = api
        self._memo = memo
        self._attachments: dict[str, Attachment] = {}
        self._discovered = False
        self._staggered: WeakSet[asyncio.Task[object]] = WeakSet()
        memo.put(("cluster",), self._discovery.cluster)

    def set_node(self, node: Json) -> None:
        self._memo.put(("node",), replace(facts_of(node), canary=""))
        published = our_conditions(node)
        for name in (Condition.CNI_CONFIG, Condition.CNI_PLUGIN, Condition.ROUTES, Condition.CONNECTIVITY):
            found = published.get(name)
            self._memo.put(
                ("published", str(name)),
                Verdict(found["status"], found.get("reason", ""), "") if found else None,
            )

    @property
    def reads(self) -> dict[str, Callable[..., Awaitable[object]]]:
        """The slow reads that the API server answers."""
        return {"reread_peers": self._reread_peers, "attachment": self._attachment}

    async def gather(self) -> list[ApiError]:
        """One attempt at whatever has never been read."""
        wanted = [self.sampler.refresh] * (self.sampler.peers is None) + [self._discover] * (
            not self._discovered
        )
        errors = []
        for result in await asyncio.gather(*(read() for read in wanted), return_exceptions=True):
            if isinstance(result, ApiError):
                errors.append(result)
            elif result:
                raise result
        return errors

    async def run(self) -> None:
        await asyncio.gather(self.sampler.run(), self._keep_discovering())

    async def _reread_peers(self, *_: object) -> Reply:
        # One task repeats each question. Its repeats are spread already, and must keep their pace.
        if (asker := asyncio.current_task()) and asker not in self._staggered:
            self._staggered.add(asker)
            await asyncio.sleep(self.sampler.stagger())
        try:
            async with asyncio.timeout(5):
                await self.sampler.refresh()
        except (ApiError, TimeoutError) as error:
            log.debug("%s", error)
            return Reply(error="no answer")
        return Reply()

    async def _attachment(self, _: object, name: str) -> Attachment:
        namespace, _, own_name = name.partition("/")
        try:
            found = await self._api.get(
                f"/apis/k8s.cni.cncf.io/v1/namespaces/{namespace}/network-attachment-definitions/{own_name}"
            )
            shapes.checked(found, shapes.Attachment)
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
            self._memo.put(("cluster",), self._discovery.cluster)
