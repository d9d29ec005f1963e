"""What the canary sends to one address of a peer in each round, and what it makes of the answers."""

from collections import deque

from netready.proof.pod.exchange import CLOSED_PORT, Attempt, Ping, Streak, TcpProbe
from netready.proof.pod.wire import Flag, Packet
from netready.proof.reports import Hops, Reach, Target

# A new firewall rule reaches the nodes one by one, so the results for a peer count only once they have been
# the same for this many rounds.
_STEADY_ROUNDS = 3
# Random packet loss can look like any fault for a few rounds. A path whose results have often changed briefly
# in recent rounds must therefore give the same result for longer before that result counts.
_BLIPS, _BLIP_MEMORY, _STEADY_ROUNDS_IF_LOSSY = 3, 100, 16
# While all is well, a TCP probe is sent only to learn whether such probes get through at all.
_ROUNDS_PER_TCP_PROBE = 60
# While all is well, an echo to the peer's node shows only whether this pod is masqueraded. Such echoes are
# rare, because each wakes the peer's agent.
_ROUNDS_PER_NODE_ECHO = 12


class Peer:
    def __init__(self, target: Target, port: int) -> None:
        self.target = target
        self.small, self.large, self.tcp = Streak(), Streak(), Streak()
        self.round_trip: float | None = None
        self.reply: Packet | None = None
        self.masqueraded: bool | None = None
        self._port = port
        self._rounds = 0
        self._sent: dict[str, Attempt] = {}
        self._steady_hops: Hops | None = None
        # These hold the latest round's results, and the number of rounds for which the results have been the
        # same.
        self._latest: tuple[bool, bool, Hops | None] = (True, True, None)
        self._repeats = _STEADY_ROUNDS
        self._blips: deque[int] = deque(maxlen=_BLIPS)

    @property
    def reach(self) -> Reach:
        return Reach(
            self.target,
            self.small.state,
            self.large.state,
            self._steady_hops,
            self.masqueraded,
            self._is_masqueraded_too,
        )

    @property
    def _is_masqueraded_too(self) -> bool:
        return bool(self.reply and Flag.MASQUERADED in self.reply.flags)

    @property
    def in_doubt(self) -> bool:
        large = self.small.working and self.large.in_doubt
        return self.small.in_doubt or large or self._repeats < _STEADY_ROUNDS

    def attempts(self, flags: Flag) -> list[Attempt]:
        target = self.target
        self._rounds += 1
        self._sent = {"small": self._to_pod(self.small, flags)}
        if self.reply:
            self._sent["large"] = self._to_pod(self.large, Flag.LARGE, self.reply.mtu)
        if self.small.misses or self.tcp.in_doubt or self._rounds % _ROUNDS_PER_TCP_PROBE == 0:
            self._sent["pod tcp"] = TcpProbe(target.address, CLOSED_PORT)
        if target.node:
            self._sent |= self._to_node()
        return list(self._sent.values())

    def _to_pod(self, streak: Streak, flags: Flag, mtu: int = 0) -> Ping:
        flags |= Flag.ANSWERED if streak.working else Flag(0)
        return Ping(self.target.address, self._port, self.target.key, flags, mtu)

    def _to_node(self) -> dict[str, Attempt]:
        node = (self.target.node, self.target.node_port, self.target.key)
        if self.small.misses:
            return {"node": Ping(*node, Flag.TROUBLED), "node tcp": TcpProbe(self.target.node, CLOSED_PORT)}
        if self.large.misses and self.reply:
            return {
                "node": Ping(*node),
                "node large": Ping(*node, Flag.TROUBLED | Flag.LARGE, self.reply.mtu),
            }
        is_settled = self.masqueraded == self._is_masqueraded_too and self._rounds % _ROUNDS_PER_NODE_ECHO
        return {} if is_settled else {"node": Ping(*node)}

    def learn(self) -> None:
        """Records the answers, once the round's attempts are over."""
        answered = {name for name, attempt in self._sent.items() if attempt.answered}
        self._follow_hops(answered)
        self.small.record("small" in answered)
        small, node = self._sent["small"], self._sent.get("node")
        if isinstance(node, Ping) and node.answered:
            self.masqueraded = not node.same_source
        if isinstance(small, Ping) and small.answered:
            self.reply, self.round_trip = small.reply, small.round_trip
            # A lost large echo or TCP probe is informative only in a round in which the small echo got
            # through.
            for name, streak in (("large", self.large), ("pod tcp", self.tcp)):
                if name in self._sent:
                    streak.record(name in answered)

    def _follow_hops(self, answered: set[str]) -> None:
        small, large = "small" in answered, "large" in answered or "large" not in self._sent
        hops = None
        if not small and self.small.misses:
            to_node = "node" in answered if self.target.node else None
            hops = Hops(0, "pod tcp" in answered, to_node, bool(to_node), "node tcp" in answered)
        elif small and not large and self.large.misses and not self.small.misses and self.reply:
            to_node = "node large" in answered if self.target.node else None
            hops = Hops(self.reply.mtu, False, to_node, "node" in answered)
        self._weigh(small, large, hops)

    def _weigh(self, small: bool, large: bool, hops: Hops | None) -> None:
        if (small, large, hops) != self._latest:
            # The extra tests of an unreachable peer begin only in the second round of a loss, so the arrival
            # of their first results is no sign of random loss.
            if self._repeats < _STEADY_ROUNDS and not (hops and not self._latest[2]):
                self._blips.append(self._rounds)
            self._latest, self._repeats = (small, large, hops), 0
        self._repeats += 1
        lossy = len(self._blips) == _BLIPS and self._rounds - self._blips[0] < _BLIP_MEMORY
        self._steady_hops = (
            hops if self._repeats >= (_STEADY_ROUNDS_IF_LOSSY if lossy else _STEADY_ROUNDS) else None
        )
