"""The agent's end of the canary: takes its reports, gives it targets, and sums them up for the peers."""

import asyncio
import logging
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from msgspec.structs import replace

from netready import names
from netready.host import reads
from netready.host.cache import ReadCache
from netready.host.facts import Route
from netready.host.view import AgentHost
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.peers import PeerSampler
from netready.model import Json, family_of, is_address
from netready.proof.agent.hops import NodeEcho, with_node_legs
from netready.proof.pod.exchange import Ping, exchange
from netready.proof.pod.protocol import ROUTE, UID_HEADER, Orders, Report
from netready.proof.pod.wire import Flag
from netready.proof.reports import CanaryStatus, CanaryView, Observed, Reach, Target, path_name, targets_among
from netready.util.pacing import Alarm, Bucket

log = logging.getLogger(__name__)

_STARTING, _GONE_AFTER = 20.0, 300.0
# The canary counts as silent after this many missed reports, plus these seconds for its timeouts.
_MISSED_ROUNDS, _SLACK = 2, 5.0
# A heartbeat proves less than a report: anyone who may read Nodes could forge one.
_ROUNDS_A_REPORT = 12
# A peer that has lost us goes by our status after five rounds. We take one to see the loss, and some slack.
_ROUNDS_TO_TESTIFY = 4
# After a loss, the peers are read once a second for this long: they may notice it a whole interval later.
_SECONDS_FOR_TESTIMONY = 8
# The probes judge a route event sooner than the canary can, and the two would compete for the CPU.
_AFTER_THE_PROBES = 0.05


class CanaryLink:
    def __init__(
        self,
        api: Api,
        node_name: str,
        sampler: PeerSampler,
        cache: ReadCache,
        on_status: Callable[[str, float], None],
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
        self._reported_at = self._heard_at = time.monotonic()
        self._ordered_from: object = None
        self._last_error = ""
        self._addresses: tuple[str, ...] = ()
        self._echo = NodeEcho(listen[1], self._publish, self._take_heartbeat)
        self._testimony = Testimony(self._echo, self._route_to)
        self._route_event = Alarm()
        # Routes change with every pod, and a peer may come and go all day.
        self._looks, self._hurries = Bucket(3, 1 / 5), Bucket(4, 1 / 60)
        cache.put(reads.HAS_CANARY.key(), True)

    def routes(self) -> list[web.RouteDef]:
        return [web.post(ROUTE, self._receive)]

    def route_changed(self) -> None:
        """Has the canary test its peers at once."""
        self._route_event.ring()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._notice_silence())
                group.create_task(self._pass_on_route_events())
        finally:
            self._echo.listen_on(())

    async def _pass_on_route_events(self) -> None:
        while True:
            await self._route_event.wait(None)
            await asyncio.sleep(max(_AFTER_THE_PROBES, self._looks.spend()))
            if report := self._report:
                exchange([Ping(self._addresses[0], report.port, report.key, Flag.LOOK)], patience=0)

    async def _notice_silence(self) -> None:
        while True:
            self._echo.listen_on(self._node_addresses())
            patience = _MISSED_ROUNDS * self._report.interval + _SLACK if self._report else _STARTING
            quiet = time.monotonic() - self._heard_at
            if quiet >= patience:
                self._report = None
                # Forget the silent canary's address, as another pod may be given it.
                self._pods = {}
                self._cache.put(reads.CANARY.key(), CanaryView("silent" if quiet < _GONE_AFTER else "gone"))
                self._on_status("", 0)
            await self._alarm.wait(patience - quiet if quiet < patience else _STARTING)

    def _node_addresses(self) -> list[str]:
        """One of each family."""
        node = AgentHost(self._cache).node()
        own = [host for host in self._listen[:1] if is_address(host) and host not in ("0.0.0.0", "::")]
        candidates = [*own, *(node.addresses if node else ())]
        return list({family_of(address): address for address in reversed(candidates)}.values())

    def targets(self) -> list[Json]:
        """For the status page."""
        if not self._report:
            return []
        observed, trips = self._report.observed, self._report.round_trips
        rows = [
            (
                one.target.name,
                one.target.address,
                "large lost" if one.loses_large else one.small,
            )
            for one in observed.peers
        ]
        rows += [
            (name, one.target, one.state)
            for name, one in (
                ("Service", observed.service),
                ("DNS", observed.dns),
                ("External", observed.external),
            )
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
        orders, self._ordered_from = self._orders(addresses), self._basis_of_orders()
        peers = await with_node_legs(report.observed.peers, orders.targets, report.port)
        self._accept(replace(report, observed=replace(report.observed, peers=peers)), addresses)
        return web.Response(body=msgspec.json.encode(orders), content_type="application/json")

    def _accept(self, report: Report, addresses: tuple[str, ...]) -> None:
        if self._report is None:
            self._sampler.hurry(soon=True)
        elif _losses(report.observed) - _losses(self._report.observed):
            self._await_testimony()
        self._report, self._addresses = report, addresses
        self._reported_at = self._heard_at = time.monotonic()
        self._echo.echo.key = report.key
        self._alarm.ring()
        self._cache.put(
            reads.CANARY.key(), CanaryView("reporting", report.observed, self._sampler.sees_everyone)
        )
        self._publish()

    def _take_heartbeat(self, sender: str) -> bool:
        """False if the canary is to send a whole report, and get new orders."""
        report, now = self._report, time.monotonic()
        if not report or sender not in self._addresses or self._ordered_from != self._basis_of_orders():
            return False
        # While a peer is lost, each report has the agent try its own legs again.
        if _losses(report.observed) or now >= self._reported_at + _ROUNDS_A_REPORT * report.interval:
            return False
        self._heard_at = now
        return True

    def _basis_of_orders(self) -> object:
        return self._sampler.peers, self._sampler.sees_everyone, self._api.learned

    def _await_testimony(self) -> None:
        if self._sampler.sees_everyone and self._hurries.allows():
            for delay in range(_SECONDS_FOR_TESTIMONY):
                asyncio.get_running_loop().call_later(delay, self._sampler.hurry, True)

    def _publish(self) -> None:
        if self._report:
            status = self._testimony.status(self._report, self._addresses, self._sampler.sees_everyone)
            within = max(0.0, _ROUNDS_TO_TESTIFY * self._report.interval - _SLACK)
            self._on_status(msgspec.json.encode(status).decode(), within)

    def _route_to(self, address: str) -> Route | None:
        route = self._cache.answer(reads.ROUTE.key(address, "", ""), set())
        return route if isinstance(route, Route) else None

    async def _canary_addresses(self, uid: str, sender: str) -> tuple[str, ...]:
        """Empty unless the API server says that this pod, at this address, is the canary on this node."""
        if uid and sender not in self._pods.get(uid, ()) and self._lookups.allows():
            query = {
                "labelSelector": names.CANARY_SELECTOR,
                "fieldSelector": f"spec.nodeName={self._node_name}",
                # Without one, API Priority and Fairness charges for every pod.
                "limit": "8",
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
        servers = tuple((url.hostname or "", url.port or 443) for url in map(urlsplit, self._api.learned))
        routes = (self._route_to(host) for host, _ in servers)
        return Orders(
            targets_among(self._sampler.peers or (), set(map(family_of, own))),
            servers,
            hosts_api_server=any(route and route.kind == "local" for route in routes),
        )


def _losses(observed: Observed) -> set[tuple[str, bool]]:
    return {
        (one.target.address, one.loses_large)
        for one in observed.peers
        if one.small == "lost" or one.loses_large
    }


# MERGED: What a node tells its peers of its canary, in the annotation netready/canary.


class Testimony:
    def __init__(self, echo: NodeEcho, route_to: Callable[[str], Route | None]) -> None:
        self._echo = echo
        self._route_to = route_to
        # The route to each peer's canary when that last began to answer.
        self._good_routes: dict[Target, Route | None] = {}
        self._answering: set[Target] = set()

    def status(self, report: Report, addresses: tuple[str, ...], name_peers: bool) -> CanaryStatus:
        self._note_routes(report.observed.peers)
        reaches: set[str] = set()
        lost: dict[str, tuple[str, ...]] = {}
        blames: dict[str, tuple[str, ...]] = {}
        for one in report.observed.peers:
            for large, state in ((False, one.small), (True, one.large if one.small == "ok" else "trying")):
                path = path_name(family_of(one.target.address), large)
                if state == "ok":
                    reaches.add(path)
                elif state == "lost" and name_peers:
                    lost[path] = (*lost.get(path, ()), one.target.name)
                    if self._is_their_fault(one, large, report.interval):
                        blames[path] = (*blames.get(path, ()), one.target.name)
        nodes = self._echo.addresses
        return CanaryStatus(
            addresses,
            tuple(sorted(reaches)),
            lost,
            blames,
            report.observed.knocks or (),
            report.key,
            nodes,
            self._echo.port if nodes else 0,
        )

    def _note_routes(self, peers: tuple[Reach, ...]) -> None:
        answering = {one.target for one in peers if one.small == "ok"}
        known = self._good_routes | {one: self._route_to(one.address) for one in answering - self._answering}
        self._good_routes = {one.target: known[one.target] for one in peers if one.target in known}
        self._answering = answering

    def _is_their_fault(self, one: Reach, large: bool, interval: float) -> bool:
        if not one.legs or not one.legs.blame_the_peer(large):
            return False
        # The legs look the same if this node has lost its way back to the peer's pods. But then its route has
        # changed, or their packets still arrive.
        route = self._route_to(one.target.address)
        if not route or not route.usable or route != self._good_routes.get(one.target, route):
            return False
        return not self._echo.arrived(one.target.address, large, within=2 * interval + 5)
