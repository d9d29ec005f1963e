"""Measures a trial pod as the canary is measured, and adds two checks that only a fresh pod allows.

The peers dial the pod, and the node's canary dials it through a Service of which it is a new endpoint.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable

from msgspec.structs import replace

from netready.kube import objects, pacing
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.objects import Pod
from netready.kube.paging import labelled
from netready.proof.agent.canary import CanaryLink
from netready.proof.agent.dependencies import DependencyCheck, Server
from netready.proof.agent.meters import CheckMeter
from netready.proof.agent.rounds import Round
from netready.proof.surveys import Check, Dependency, Survey

_PAUSE = 0.5
# The controller gets 15 s to report whether other nodes reached the trial pod, and Kubernetes gets 15 s to
# list the pod in an EndpointSlice.
_PEERS_WITHIN, _PUBLISHED_WITHIN = 15.0, 15.0
# kube-proxy or its replacement may batch its changes for 10 s. It gets 15 s to learn of a new endpoint, and a
# second more for every 100 nodes.
_TIME_TO_SYNC, _NODES_PER_SYNC_SECOND = 15.0, 100


class TrialSurvey:
    def __init__(
        self, pod: Pod, canary: CanaryLink, api: Api, service: str, nodes: int, on_news: Callable[[], None]
    ) -> None:
        """`service` names the Service that selects the trial pods. It is empty if there is none."""
        self.pod = pod
        self._surveyor = canary.surveyor_for(pod)
        self._canary, self._api, self._service, self._on_news = canary, api, service, on_news
        self._time_to_sync = _TIME_TO_SYNC + nodes / _NODES_PER_SYNC_SECOND
        self._new_service: DependencyCheck | None = None
        self._seeks_endpoint = bool(service)
        self._answering_since = math.inf
        self._is_listening = asyncio.Event()

    @property
    def wants_guests(self) -> bool:
        return self._surveyor.caller.is_answering

    def survey(self) -> Survey:
        found = self._surveyor.survey()
        more: dict[Check, Dependency] = {}
        reached = [self._canary.blame.trial_reached.get(address) for address in self.pod.addresses]
        if False in reached or (True in reached and (None not in reached or not self._awaits_peers)):
            more["in"] = Dependency("the peers", False not in reached)
        if self._new_service and self._canary.view.survey.works("from-node"):
            more["new-service"] = self._new_service.result()
        return replace(found, checks=found.checks | more)

    @property
    def is_complete(self) -> bool:
        """Whether every check has a result, apart from those that an earlier failure makes pointless."""
        if self._surveyor.is_unreachable:
            return True
        found = self.survey()
        is_trying = any(path.state == "trying" for path in found.paths)
        if self._surveyor.dependencies is None or is_trying or not self._surveyor.caller.is_answering:
            return False
        undecided = {name for name, check in found.checks.items() if check.works is None}
        if undecided - {"new-service"}:
            return False
        if found.works("out") is False:
            return True
        if "in" not in found.checks and found.paths and self._awaits_peers:
            return False
        return found.works("service") is False or not (undecided or self._seeks_endpoint)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._dial_through_the_service())
            while True:
                await self._surveyor.measure(self._canary.surroundings, self._take_news)
                await asyncio.sleep(self._canary.options.interval / 2 if self.is_complete else _PAUSE / 2)

    @property
    def _awaits_peers(self) -> bool:
        return self._canary.has_controller and time.monotonic() < self._answering_since + _PEERS_WITHIN

    def _take_news(self) -> None:
        if self._surveyor.caller.is_answering:
            self._answering_since = min(self._answering_since, time.monotonic())
            self._is_listening.set()
        self._on_news()

    async def _dial_through_the_service(self) -> None:
        server = None
        if self._service and self._canary.view.phase == "reporting":
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(_PUBLISHED_WITHIN):
                    server = await self._wait_for_endpoint()
        if server:
            # The Service is refused or silent until the proxy has synced, and until the pod listens.
            await self._is_listening.wait()
            self._new_service = check = DependencyCheck(*server, self.pod.addresses)
            check.meter = CheckMeter(self._time_to_sync, self._time_to_sync)
        self._seeks_endpoint = False
        self._on_news()
        while server:
            if canary := self._canary.surveyor:
                check.plan(planned := Round())
                await canary.caller.run(planned)
                self._on_news()
            await asyncio.sleep(_PAUSE)

    async def _wait_for_endpoint(self) -> Server:
        """Returns the Service's address, once the pod is a ready endpoint of it."""
        namespace = f"namespaces/{self._api.credentials.namespace}"
        found = await self._api.get(f"/api/v1/{namespace}/services/{self._service}")
        spec = objects.decoded(found, objects.ServiceObject).spec
        path, selector = f"/apis/discovery.k8s.io/v1/{namespace}/endpointslices", "kubernetes.io/service-name"
        while True:
            for found in await labelled(
                self._api, path, f"{selector}={self._service}", objects.EndpointSlice, 16
            ):
                for endpoint in objects.decoded(found, objects.EndpointSlice).endpoints or ():
                    if endpoint.conditions.ready and set(endpoint.addresses) & set(self.pod.addresses):
                        return spec.cluster_ip, spec.ports[0].port
            await asyncio.sleep(pacing.ENDPOINT_POLL)
