"""Sends one round of dials to a pod, and makes the node's own dials beside them."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec

from netready.kube.objects import Pod
from netready.names import AGENT_PORT_NAME
from netready.proof.agent.meters import TIME_TO_BE_WIRED, CheckMeter
from netready.proof.pod.dial import run_dials
from netready.proof.pod.orders import LONGEST_LINE, Dial, Dialled, Orders, Replies

# The usual timeout is just under the second after which the kernel repeats a SYN. A target that already fails
# gets the long timeout, in case it is only slow.
TIMEOUT, LONG_TIMEOUT = 0.9, 2.0
# A process that has been starved of CPU for this long cannot tell a slow path from its own slowness.
_STALL = 0.3
# A pod that is starved of CPU gets this many extra seconds to answer its agent. After a few unanswered
# requests in a row it counts as silent.
_TIME_TO_ANSWER, _MOST_UNANSWERED = 3.0, 3
# A pod whose program is still starting refuses connections, and under load that can take this long.
_TIME_TO_LISTEN = 30.0
_TRIES_OF_THE_POD = 8

# An errand pairs a test of one target with the function that takes its result.
Errand = tuple[Dial, Callable[[Dialled], None]]


@dataclass
class Round:
    by_pod: list[Errand] = field(default_factory=list)
    by_node: list[Errand] = field(default_factory=list)
    timeout: float = TIMEOUT
    began: float = field(default_factory=time.monotonic)


class PodCaller:
    """Sends orders to a canary or trial pod, which also tests that the node reaches its pods."""

    def __init__(self, pod: Pod, node_name: str) -> None:
        self.from_node = CheckMeter(_TIME_TO_LISTEN, TIME_TO_BE_WIRED)
        self.answers: Replies | None = None
        self.answered_at = 0.0
        self._uid, self._node_name = pod.metadata.uid, node_name
        self._server = pod.addresses[0], pod.port(AGENT_PORT_NAME)
        self._unanswered = 0

    @property
    def is_answering(self) -> bool:
        """Whether the pod's program takes orders, as far as is known."""
        is_gone = self.from_node.misses.are_refusals or self._unanswered >= _MOST_UNANSWERED
        return self.answers is not None and not is_gone

    async def run(self, planned: Round) -> None:
        by_pod, by_node = ([dial for dial, _ in errands] for errands in (planned.by_pod, planned.by_node))
        found = await asyncio.gather(self._ask(by_pod, planned.timeout), self._dial_from_node(by_node))
        for errands, answers in zip((planned.by_pod, planned.by_node), found, strict=True):
            for (_, take), result in zip(errands, answers.results, strict=False):
                if _is_believed(result, answers):
                    take(result)

    async def _dial_from_node(self, dials: Sequence[Dial]) -> Replies:
        return await asyncio.to_thread(run_dials, dials, TIMEOUT, self._node_name) if dials else Replies()

    async def _ask(self, dials: Sequence[Dial], seconds: float) -> Replies:
        began = time.monotonic()
        if not self.from_node.misses.count:
            if answers := await self._send(Orders(self._uid, self._node_name, tuple(dials), seconds)):
                self.from_node.add(Dialled(tries=1, completed=1), began)
                self.answers, self.answered_at, self._unanswered = answers, time.monotonic(), 0
                return answers
            self._unanswered += 1
        # Handshakes alone tell a pod that cannot be reached from one whose program is stuck.
        tried = await self._dial_from_node([Dial("connect", *self._server, _TRIES_OF_THE_POD)])
        if _is_believed(tried.results[0], tried):
            self.from_node.add(tried.results[0], began)
        return Replies()

    async def _send(self, orders: Orders) -> Replies | None:
        with contextlib.suppress(OSError, ValueError, msgspec.DecodeError, RecursionError):
            async with asyncio.timeout(TIMEOUT):
                reader, writer = await asyncio.open_connection(*self._server, limit=LONGEST_LINE)
            with contextlib.closing(writer):
                async with asyncio.timeout(orders.timeout + _TIME_TO_ANSWER):
                    writer.write(msgspec.json.encode(orders) + b"\n")
                    return msgspec.json.decode(await reader.readline(), type=Replies)
        return None


def _is_believed(result: Dialled, answers: Replies) -> bool:
    return answers.stalled < _STALL or result.completed == result.tries
