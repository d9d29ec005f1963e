"""What a node tells its peers of its canary, in the annotation netready/canary."""

from collections.abc import Callable

from netready.canary.protocol import Report
from netready.daemon.canary_legs import NodeEcho
from netready.host.canary import CanaryStatus, Reach, Target, path_name
from netready.host.facts import Route
from netready.model import family_of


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
        nodes = self._echo.addresses if report.key else ()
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
