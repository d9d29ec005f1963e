"""The trial pod's work: try the node, a Service and the peers' canaries, all at once, until each works."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable
from functools import partial

from netready.model import is_address
from netready.proof.pod import protocol
from netready.proof.pod.exchange import Ping, exchange
from netready.proof.pod.protocol import TRIAL_ROUTE, Orders
from netready.proof.pod.wire import Flag, Packet
from netready.proof.reports import Echoed, Target, TrialResult

# A CNI may take seconds to program a new endpoint.
_SECONDS = 8.0
_TIMEOUT, _PAUSE = 1.0, 0.2
# These limits keep the result within the 4096 bytes that the kubelet delivers as a termination message.
_MOST_PEERS, _LONGEST_ADDRESS = 32, 45


class TrialPod:
    def __init__(
        self, agent: tuple[str, int], pod_uid: str, port: int, service: tuple[str, int] | None
    ) -> None:
        self._agent = agent
        self._pod_uid = pod_uid
        self._port = port
        self._service = service
        self._deadline = time.monotonic() + _SECONDS
        self._threads: list[threading.Thread] = []
        self._node_answered = self._service_answered = False
        self._peers: dict[str, Echoed] = {}

    def run(self) -> TrialResult:
        self._keep_trying(self._ask_agent)
        if self._service:
            self._keep_trying(partial(self._connect, self._service))
        # The list grows during this loop: the thread that asks the agent adds a thread for each peer before
        # it ends.
        for thread in self._threads:
            thread.join(max(0, self._time_left()))
        service = self._service_answered if self._service else None
        return TrialResult(self._node_answered, service, tuple(self._peers.values()))

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _keep_trying(self, attempt: Callable[[], None]) -> None:
        def repeat() -> None:
            while self._time_left() > 0:
                with contextlib.suppress(OSError, ValueError):
                    return attempt()
                time.sleep(_PAUSE)
            return None

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _ask_agent(self) -> None:
        try:
            agent = socket.create_connection(self._agent, _TIMEOUT)
        except ConnectionRefusedError:
            self._node_answered = True
            raise
        self._node_answered = True
        with agent:
            # The agent may have to ask the API server which pod this is.
            agent.settimeout(_SECONDS)
            self._aim(protocol.ask(agent, "GET", TRIAL_ROUTE, self._pod_uid))

    def _aim(self, orders: Orders) -> None:
        # With too little time left no peer is tried, because a peer that had no fair chance must not be
        # reported as lost.
        if self._time_left() < _TIMEOUT:
            return
        usable = [
            target
            for target in orders.targets
            if is_address(target.address) and len(target.address) <= _LONGEST_ADDRESS
        ]
        self._peers = {
            target.address: Echoed(target.address, False, False, False) for target in usable[:_MOST_PEERS]
        }
        for target in usable[:_MOST_PEERS]:
            self._keep_trying(partial(self._try_peer, target))

    def _connect(self, service: tuple[str, int]) -> None:
        socket.create_connection(service, _TIMEOUT).close()
        self._service_answered = True

    def _try_peer(self, target: Target) -> None:
        address = target.address
        reply = self._echo(small := Ping(address, self._port, target.key))
        self._peers[address] = Echoed(address, True, False, small.same_source)
        self._echo(Ping(address, self._port, target.key, Flag.LARGE, reply.mtu))
        self._peers[address] = Echoed(address, True, True, small.same_source)

    @staticmethod
    def _echo(ping: Ping) -> Packet:
        exchange([ping], _TIMEOUT)
        if not ping.reply:
            raise TimeoutError
        return ping.reply


def summary(result: TrialResult) -> str:
    words = {True: "reached", False: "not reached", None: "none to try"}
    peers = result.peers
    return (
        f"node: {words[result.node]}; Service: {words[result.service]}; "
        f"peers: {sum(peer.small for peer in peers)} of {len(peers)} reached, "
        f"{sum(peer.large for peer in peers)} with full-size packets, "
        f"{sum(peer.same_source for peer in peers)} saw this pod's own address"
    )
