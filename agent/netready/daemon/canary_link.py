"""The agent's end of the canary: takes its reports, gives it targets, and sums them up for the peers."""

import asyncio
import logging
import time
from collections.abc import Callable

import msgspec
from aiohttp import web

from netready import names
from netready.canary.protocol import ROUTE, UID_HEADER, Orders, Report
from netready.host import reads
from netready.host.cache import ReadCache
from netready.host.canary import CanaryStatus, CanaryView, Target, parse_canary_status, path_name
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.peers import PeerSampler
from netready.model import Json, family_of
from netready.util.pacing import Alarm, Bucket

log = logging.getLogger(__name__)

_STARTING, _GONE_AFTER = 20.0, 300.0
# The canary counts as silent after this many missed reports, plus these seconds for its timeouts.
_MISSED_ROUNDS, _SLACK = 2, 5.0


class CanaryLink:
    def __init__(
        self,
        api: Api,
        node_name: str,
        sampler: PeerSampler,
        cache: ReadCache,
        on_status: Callable[[str], None],
        listen: tuple[str, int],
    ) -> None:
        self._listen = listen
        self._api = api
        self._node_name = node_name
        self._sampler = sampler
        self._cache = cache
        self._on_status = on_status
        self._report: Report | None = None
        # The uid and addresses of this node's canary pods, as the API server last gave them.
        self._pods: dict[str, tuple[str, ...]] = {}
        # Any pod can send us a request, and must not be able to make us flood the API server.
        self._lookups = Bucket(5, 1 / 15)
        self._alarm = Alarm()
        self._reported_at = time.monotonic()
        self._last_error = ""
        cache.put(reads.HAS_CANARY.key(), True)

    def routes(self) -> list[web.RouteDef]:
        return [web.post(ROUTE, self._receive)]

    def route_changed(self) -> None:
        """Has the canary test its peers at once."""

    async def run(self) -> None:
        while True:
            patience = _MISSED_ROUNDS * self._report.interval + _SLACK if self._report else _STARTING
            quiet = time.monotonic() - self._reported_at
            if quiet >= patience:
                self._report = None
                # Forget the silent canary's address, as another pod may be given it.
                self._pods = {}
                self._cache.put(reads.CANARY.key(), CanaryView("silent" if quiet < _GONE_AFTER else "gone"))
                self._on_status("")
            await self._alarm.wait(patience - quiet if quiet < patience else _STARTING)

    def targets(self) -> list[Json]:
        """For the status page."""
        if not self._report:
            return []
        observed, trips = self._report.observed, self._report.round_trips
        rows = [
            (
                one.target.name,
                one.target.address,
                "large lost" if (one.small, one.large) == ("ok", "lost") else one.small,
            )
            for one in observed.peers
        ]
        rows += [
            (name, one.target, one.state)
            for name, one in (("Service", observed.service), ("DNS", observed.dns))
            if one
        ]
        return [
            {"name": name, "address": at, "result": result, "roundTripMs": trips.get(at)}
            for name, at, result in rows
        ]

    async def _receive(self, request: web.Request) -> web.Response:
        addresses = await self._canary_addresses(request.headers.get(UID_HEADER, ""), request.remote or "")
        if not addresses:
            return web.Response(status=403, text="not this node's canary\n")
        try:
            async with asyncio.timeout(5):
                report = msgspec.json.decode(await request.read(), type=Report)
        except (msgspec.DecodeError, TimeoutError) as error:
            return web.Response(status=400, text=f"not a report: {error}\n")
        if self._report is None:
            self._sampler.hurry(soon=True)
        self._report, self._reported_at = report, time.monotonic()
        self._alarm.ring()
        self._cache.put(
            reads.CANARY.key(), CanaryView("reporting", report.observed, self._sampler.sees_everyone)
        )
        self._on_status(msgspec.json.encode(self._canary_status(report, addresses)).decode())
        return web.Response(
            body=msgspec.json.encode(self._orders(addresses)), content_type="application/json"
        )

    async def _canary_addresses(self, uid: str, sender: str) -> tuple[str, ...]:
        """Empty unless the API server says that this pod, at this address, is the canary on this node."""
        if uid and sender not in self._pods.get(uid, ()) and self._lookups.allows():
            query = {
                "labelSelector": names.CANARY_SELECTOR,
                "fieldSelector": f"spec.nodeName={self._node_name}",
            }
            try:
                page = await self._api.get(
                    f"/api/v1/namespaces/{self._api.credentials.namespace}/pods", query
                )
            except ApiError as error:
                if self._last_error != (message := str(error)):
                    log.warning("cannot tell which pod is the canary: %s", message)
                self._last_error = message
                return ()
            self._pods = {
                pod["metadata"]["uid"]: tuple(one["ip"] for one in pod["status"].get("podIPs") or ())
                for pod in page.get("items") or ()
                if "deletionTimestamp" not in pod["metadata"] and not pod["spec"].get("hostNetwork")
            }
        return self._pods[uid] if sender in self._pods.get(uid, ()) else ()

    def _orders(self, own: tuple[str, ...]) -> Orders:
        families = set(map(family_of, own))
        return Orders(
            tuple(
                Target(peer.name, address)
                for peer in self._sampler.peers or ()
                if peer.ready and (canary_status := parse_canary_status(peer.canary))
                for address in canary_status.addresses
                if family_of(address) in families
            )
        )

    def _canary_status(self, report: Report, addresses: tuple[str, ...]) -> CanaryStatus:
        reaches: set[str] = set()
        lost: dict[str, tuple[str, ...]] = {}
        for one in report.observed.peers:
            for large, state in ((False, one.small), (True, one.large if one.small == "ok" else "trying")):
                path = path_name(family_of(one.target.address), large)
                if state == "ok":
                    reaches.add(path)
                elif state == "lost" and self._sampler.sees_everyone:
                    lost[path] = (*lost.get(path, ()), one.target.name)
        return CanaryStatus(addresses, tuple(sorted(reaches)), lost)
