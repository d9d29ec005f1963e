"""What the canary sends to one address of a peer in each round, and what it makes of the answers."""

from collections import deque

from netready.proof.pod.exchange import KNOCK_PORT, Attempt, Knock, Ping
from netready.proof.pod.streak import Streak
from netready.proof.pod.wire import Flag, Packet
from netready.proof.reports import Legs, Reach, Target

# A firewall rule reaches the nodes one by one, so legs are believed only once they have stopped changing.
_STEADY_ROUNDS = 3
# Where packets are lost at random, any pattern turns up for a few rounds. After this many short-lived
# patterns within so many rounds, a path must be steady for longer.
_BLIPS, _BLIP_MEMORY, _STEADY_ROUNDS_IF_LOSSY = 3, 100, 16
# While all is well, a knock only has to show that knocks get through.
_ROUNDS_A_KNOCK = 60
# An echo from the peer's node then only shows whether we are masqueraded, and each one wakes its agent.
_ROUNDS_A_NODE_ECHO = 12


class Peer:
    def __init__(self, target: Target, port: int) -> None:
        self.target = target
        self.small, self.large, self.knock = Streak(), Streak(), Streak()
        self.round_trip: float | None = None
        self.reply: Packet | None = None
        self.masqueraded: bool | None = None
        self._port = port
        self._rounds = 0
        self._sent: dict[str, Attempt] = {}
        self._believed: Legs | None = None
        # What the latest round found, and for how many rounds that has been the same.
        self._latest: tuple[bool, bool, Legs | None] = (True, True, None)
        self._repeats = _STEADY_ROUNDS
        self._blips: deque[int] = deque(maxlen=_BLIPS)

    @property
    def reach(self) -> Reach:
        return Reach(
            self.target,
            self.small.state,
            self.large.state,
            self._believed,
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
        if self.small.misses or self.knock.in_doubt or self._rounds % _ROUNDS_A_KNOCK == 0:
            self._sent["pod knock"] = Knock(target.address, KNOCK_PORT)
        if target.node:
            self._sent |= self._to_node()
        return list(self._sent.values())

    def _to_pod(self, streak: Streak, flags: Flag, mtu: int = 0) -> Ping:
        flags |= Flag.ANSWERED if streak.working else Flag(0)
        return Ping(self.target.address, self._port, self.target.key, flags, mtu)

    def _to_node(self) -> dict[str, Attempt]:
        node = (self.target.node, self.target.node_port, self.target.key)
        if self.small.misses:
            return {"node": Ping(*node, Flag.TROUBLED), "node knock": Knock(self.target.node, KNOCK_PORT)}
        if self.large.misses and self.reply:
            return {
                "node": Ping(*node),
                "node large": Ping(*node, Flag.TROUBLED | Flag.LARGE, self.reply.mtu),
            }
        is_settled = self.masqueraded == self._is_masqueraded_too and self._rounds % _ROUNDS_A_NODE_ECHO
        return {} if is_settled else {"node": Ping(*node)}

    def learn(self) -> None:
        """Once the round's attempts are over."""
        answered = {name for name, attempt in self._sent.items() if attempt.answered}
        self._follow_legs(answered)
        self.small.record("small" in answered)
        small, node = self._sent["small"], self._sent.get("node")
        if isinstance(node, Ping) and node.answered:
            self.masqueraded = not node.same_source
        if isinstance(small, Ping) and small.answered:
            self.reply, self.round_trip = small.reply, small.round_trip
            # These say something only where a small packet gets through.
            for name, streak in (("large", self.large), ("pod knock", self.knock)):
                if name in self._sent:
                    streak.record(name in answered)

    def _follow_legs(self, answered: set[str]) -> None:
        small, large = "small" in answered, "large" in answered or "large" not in self._sent
        legs = None
        if not small and self.small.misses:
            to_node = "node" in answered if self.target.node else None
            legs = Legs(0, "pod knock" in answered, to_node, bool(to_node), "node knock" in answered)
        elif small and not large and self.large.misses and not self.small.misses and self.reply:
            to_node = "node large" in answered if self.target.node else None
            legs = Legs(self.reply.mtu, False, to_node, "node" in answered)
        self._weigh(small, large, legs)

    def _weigh(self, small: bool, large: bool, legs: Legs | None) -> None:
        if (small, large, legs) != self._latest:
            # The first round of a loss has no legs yet, so their coming is no blip.
            if self._repeats < _STEADY_ROUNDS and not (legs and not self._latest[2]):
                self._blips.append(self._rounds)
            self._latest, self._repeats = (small, large, legs), 0
        self._repeats += 1
        lossy = len(self._blips) == _BLIPS and self._rounds - self._blips[0] < _BLIP_MEMORY
        self._believed = (
            legs if self._repeats >= (_STEADY_ROUNDS_IF_LOSSY if lossy else _STEADY_ROUNDS) else None
        )
