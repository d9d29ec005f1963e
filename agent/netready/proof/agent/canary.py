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
from netready.host.cache import ReadCache
from netready.host.facts import Route
from netready.host.view import AgentHost
from netready.kube import pacing
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.peers import Peers
from netready.model import Json, family_of, is_address
from netready.proof.agent.hops import NodeEcho, with_node_hops
from netready.proof.pod.exchange import Ping, exchange
from netready.proof.pod.protocol import ROUTE, UID_HEADER, Orders, Report
from netready.proof.pod.wire import Flag
from netready.proof.reports import CanaryStatus, CanaryView, Observed, Reach, Target, path_name, targets_among
from netready.util.pacing import Bucket, Wakeup

log = logging.getLogger(__name__)

_STARTING, _GONE_AFTER = 20.0, 300.0
# The canary counts as silent after it has missed this many reports, plus a few seconds that allow for its
# timeouts.
_MISSED_ROUNDS, _SLACK = 2, 5.0
# The agent demands a whole report after this many rounds, because anyone who may read Nodes could forge a
# heartbeat.
_ROUNDS_PER_REPORT = 12
# A peer that has lost this node reads this node's status five rounds later. Seeing the loss takes one round,
# which leaves four in which to publish the status.
_ROUNDS_TO_PUBLISH = 4
# After a loss, the peers' Nodes are read once a second for this long, because the peers may notice the loss a
# whole interval later.
_SECONDS_FOR_PEER_REPORTS = 8
# The agent waits this many seconds before it tells the canary of a route change. The probes can judge the
# change sooner than the canary can, and the canary should not compete with them for the CPU.
_AFTER_THE_PROBES = 0.05


class CanaryLink:
    def __init__(
        self,
        api: Api,
        node_name: str,
        peers: Peers,
        cache: ReadCache,
        on_status: Callable[[str, float], None],
        listen: tuple[str, int],
    ) -> None:
        self._listen = listen
        self._api = api
        self._node_name = node_name
        self._peers = peers
        self._cache = cache
        self._on_status = on_status
        self._report: Report | None = None
        # This maps the uid of each canary pod on this node to its addresses, as the API server last gave
        # them.
        self._pods: dict[str, tuple[str, ...]] = {}
        # Any pod can send us a request, and must not be able to make us flood the API server.
        self._lookups = pacing.CANARY_POD_LOOKUPS.bucket()
        self._wakeup = Wakeup()
        self._reported_at = self._heard_at = time.monotonic()
        self._ordered_from: object = None
        self._last_error = ""
        self._addresses: tuple[str, ...] = ()
        self._echo = NodeEcho(listen[1], self._publish, self._take_heartbeat)
        self._status_builder = StatusBuilder(self._echo, self._route_to)
        self._route_event = Wakeup()
        # Extra rounds and extra reads of the peers are both rate-limited, because routes change with every
        # pod and a peer may come and go all day.
        self._looks, self._rereads = Bucket(3, 1 / 5), pacing.CANARY_PEER_READS.bucket()
        cache.put(AgentHost.has_canary.key(), True)

    def routes(self) -> list[web.RouteDef]:
        return [web.post(ROUTE, self._receive)]

    def route_changed(self) -> None:
        """Has the canary test its peers at once."""
        self._route_event.set()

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
                exchange([Ping(self._addresses[0], report.port, report.key, Flag.LOOK)], timeout=0)

    async def _notice_silence(self) -> None:
        while True:
            self._echo.listen_on(self._node_addresses())
            timeout = _MISSED_ROUNDS * self._report.interval + _SLACK if self._report else _STARTING
            quiet = time.monotonic() - self._heard_at
            if quiet >= timeout:
                self._report = None
                # Forget the silent canary's address, as another pod may be given it.
                self._pods = {}
                self._cache.put(
                    AgentHost.canary.key(), CanaryView("silent" if quiet < _GONE_AFTER else "gone")
                )
                self._on_status("", 0)
            await self._wakeup.wait(timeout - quiet if quiet < timeout else _STARTING)

    def _node_addresses(self) -> list[str]:
        """Returns one address of the node for each family."""
        node = AgentHost(self._cache).node()
        own = [host for host in self._listen[:1] if is_address(host) and host not in ("0.0.0.0", "::")]
        candidates = [*own, *(node.addresses if node else ())]
        return list({family_of(address): address for address in reversed(candidates)}.values())

    def targets(self) -> list[Json]:
        """Lists the canary's targets and their results, for the status page."""
        if not self._report:
            return []
        observed, trips = self._report.observed, self._report.round_trips
        rows = [
            (
                result.target.name,
                result.target.address,
                "large lost" if result.loses_large else result.small,
            )
            for result in observed.peers
        ]
        rows += [
            (name, result.target, result.state)
            for name, result in (
                ("Service", observed.service),
                ("DNS", observed.dns),
                ("External", observed.external),
            )
            if result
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
        peers = await with_node_hops(report.observed.peers, orders.targets, report.port)
        self._accept(replace(report, observed=replace(report.observed, peers=peers)), addresses)
        return web.Response(body=msgspec.json.encode(orders), content_type="application/json")

    def _accept(self, report: Report, addresses: tuple[str, ...]) -> None:
        if self._report is None:
            self._peers.expect_news()
        elif _losses(report.observed) - _losses(self._report.observed):
            self._await_peer_reports()
        self._report, self._addresses = report, addresses
        self._reported_at = self._heard_at = time.monotonic()
        self._echo.echo.key = report.key
        self._wakeup.set()
        self._cache.put(
            AgentHost.canary.key(), CanaryView("reporting", report.observed, self._peers.is_whole)
        )
        self._publish()

    def _take_heartbeat(self, sender: str) -> bool:
        """Accepts the canary's heartbeat.

        Returns False if the canary must send a whole report instead, which also fetches its new targets.
        """
        report, now = self._report, time.monotonic()
        if not report or sender not in self._addresses or self._ordered_from != self._basis_of_orders():
            return False
        # While a peer is unreachable the agent demands whole reports, because each report makes the agent
        # test that peer from the node again.
        if _losses(report.observed) or now >= self._reported_at + _ROUNDS_PER_REPORT * report.interval:
            return False
        self._heard_at = now
        return True

    def _basis_of_orders(self) -> object:
        return self._peers.sample, self._peers.is_whole, self._api.learned

    def _await_peer_reports(self) -> None:
        if self._peers.is_whole and self._rereads.allows():
            for delay in range(_SECONDS_FOR_PEER_REPORTS):
                asyncio.get_running_loop().call_later(delay, self._peers.expect_news)

    def _publish(self) -> None:
        if self._report:
            status = self._status_builder.status(self._report, self._addresses, self._peers.is_whole)
            within = max(0.0, _ROUNDS_TO_PUBLISH * self._report.interval - _SLACK)
            self._on_status(msgspec.json.encode(status).decode(), within)

    def _route_to(self, address: str) -> Route | None:
        route = self._cache.answer(AgentHost.route.key(address, "", ""), set())
        return route if isinstance(route, Route) else None

    async def _canary_addresses(self, uid: str, sender: str) -> tuple[str, ...]:
        """Returns the pod's addresses if the API server confirms that the sender is this node's canary."""
        if uid and sender not in self._pods.get(uid, ()) and self._lookups.allows():
            query = {
                "labelSelector": names.CANARY_SELECTOR,
                "fieldSelector": f"spec.nodeName={self._node_name}",
                # Without a limit, API Priority and Fairness charges this list for every pod in the cluster.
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
                pod["metadata"]["uid"]: tuple(entry["ip"] for entry in pod["status"].get("podIPs") or ())
                for pod in page.get("items") or ()
                if "deletionTimestamp" not in pod["metadata"] and not pod["spec"].get("hostNetwork")
            }
        return self._pods[uid] if sender in self._pods.get(uid, ()) else ()

    def _orders(self, own: tuple[str, ...]) -> Orders:
        servers = tuple((url.hostname or "", url.port or 443) for url in map(urlsplit, self._api.learned))
        routes = (self._route_to(host) for host, _ in servers)
        return Orders(
            targets_among(self._peers.sample or (), set(map(family_of, own))),
            servers,
            hosts_api_server=any(route and route.kind == "local" for route in routes),
        )


def _losses(observed: Observed) -> set[tuple[str, bool]]:
    return {
        (peer.target.address, peer.loses_large)
        for peer in observed.peers
        if peer.small == "lost" or peer.loses_large
    }


class StatusBuilder:
    """Builds the annotation netready/canary, in which a node tells its peers what its canary reaches."""

    def __init__(self, echo: NodeEcho, route_to: Callable[[str], Route | None]) -> None:
        self._echo = echo
        self._route_to = route_to
        # For each peer, this holds the route that was in use when the peer's canary last began to answer.
        self._good_routes: dict[Target, Route | None] = {}
        self._answering: set[Target] = set()

    def status(self, report: Report, addresses: tuple[str, ...], name_peers: bool) -> CanaryStatus:
        self._note_routes(report.observed.peers)
        reaches: set[str] = set()
        lost: dict[str, tuple[str, ...]] = {}
        blames: dict[str, tuple[str, ...]] = {}
        for peer in report.observed.peers:
            for large, state in ((False, peer.small), (True, peer.large if peer.small == "ok" else "trying")):
                path = path_name(family_of(peer.target.address), large)
                if state == "ok":
                    reaches.add(path)
                elif state == "lost" and name_peers:
                    lost[path] = (*lost.get(path, ()), peer.target.name)
                    if self._is_their_fault(peer, large, report.interval):
                        blames[path] = (*blames.get(path, ()), peer.target.name)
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
        answering = {peer.target for peer in peers if peer.small == "ok"}
        known = self._good_routes | {
            peer: self._route_to(peer.address) for peer in answering - self._answering
        }
        self._good_routes = {peer.target: known[peer.target] for peer in peers if peer.target in known}
        self._answering = answering

    def _is_their_fault(self, peer: Reach, large: bool, interval: float) -> bool:
        if not peer.legs or not peer.legs.blame_the_peer(large):
            return False
        # A peer can look broken when in fact this node has lost its route to the peer's pods. In that case
        # this node's route has changed, or the peer's packets still arrive here.
        route = self._route_to(peer.target.address)
        if not route or not route.usable or route != self._good_routes.get(peer.target, route):
            return False
        return not self._echo.arrived(peer.target.address, large, within=2 * interval + 5)
