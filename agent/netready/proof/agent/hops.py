"""Tries the other hops to a peer whose pod cannot be reached, which tells where the packets are lost."""

from collections.abc import Callable, Collection
from functools import partial

from netready.host.facts import Route
from netready.model import Family, family_of
from netready.proof.agent.meters import PathMeter
from netready.proof.agent.rounds import Round
from netready.proof.pod.orders import Dial, Dialled
from netready.proof.surveys import Hops, Target

_KUBELET_PORT = 10250
_TRIES = 2


class OtherHops:
    def __init__(self, route_to: Callable[[str], Route | None]) -> None:
        self._route_to = route_to
        self._results: dict[Target, dict[str, bool]] = {}
        self._seen_working: set[tuple[Family, str]] = set()
        # The route to each peer's pod is remembered when the path begins to work, so that a later change of
        # route can be suspected.
        self._good_routes: dict[Target, Route | None] = {}

    def keep_only(self, targets: Collection[Target]) -> None:
        self._results = {target: found for target, found in self._results.items() if target in targets}
        self._good_routes = {
            target: found for target, found in self._good_routes.items() if target in targets
        }

    def note_working_path(self, target: Target) -> None:
        self._good_routes[target] = self._route_to(target.address)

    def plan(self, planned: Round, target: Target, node_addresses: Collection[str], path: PathMeter) -> None:
        """Adds tries from pod to node, node to pod and node to node, for one peer.

        A refused connection shows that packets get through. That is not so if the connections from pod to pod
        are refused too, as a firewall may be sending the refusals.
        """
        family, results = family_of(target.address), self._results.setdefault(target, {})
        is_rejected = path.misses.are_refusals

        def take(hop: str, result: Dialled) -> None:
            works = bool(result.connected or (result.refused and not is_rejected))
            if works:
                self._seen_working.add((family, hop))
            # After a repair every hop works while the path still counts as dead, which would read as a new
            # fault. So the results from the time of the fault are kept.
            if not path.is_recovering:
                results[hop] = works

        to_pod = Dial("connect", target.address, target.port, _TRIES)
        planned.by_node.append((to_pod, partial(take, "node_to_peer_pod")))
        if address := next((address for address in node_addresses if family_of(address) == family), ""):
            to_node = Dial("connect", address, _KUBELET_PORT, _TRIES)
            planned.by_pod.append((to_node, partial(take, "pod_to_peer_node")))
            planned.by_node.append((to_node, partial(take, "node_to_peer_node")))

    def to(self, target: Target, its_packets_arrive: bool) -> Hops:
        family, route = family_of(target.address), self._route_to(target.address)
        known = {
            hop: works
            for hop, works in self._results.get(target, {}).items()
            if works or (family, hop) in self._seen_working
        }
        has_moved = not (route and route.usable) or route != self._good_routes.get(target, route)
        return Hops(**known, doubts_this_end=has_moved or its_packets_arrive)
