"""Records Kubernetes Events on the Node. They are rate-limited, and never delay a taint."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable

from netready.kube.client import Api
from netready.kube.errors import ApiError, backoff
from netready.model import Json
from netready.policy.override import override_reason
from netready.util.pacing import Alarm, Bucket
from netready.util.text import printable
from netready.util.timetext import timestamp

log = logging.getLogger(__name__)

NODE_EVENTS = "/api/v1/namespaces/default/events"
_BURST, _PER_SECOND = 25, 1 / 30
_WARNING_BURST, _WARNINGS_PER_SECOND = 8, 1 / 600
_TRIES = 4
# Nothing waits for an Event, so a large fleet spreads them this much wider than its other writes.
_STAGGERS = 6


def event_on(node: Json, reason: str, message: str, warning: bool, key: str = "") -> Json:
    """Of the Events on a Node that have the same `key`, the API server takes only the first."""
    name, now = node["metadata"]["name"], timestamp(time.time())
    return {
        # Named here, so that a second try cannot make a second Event.
        "metadata": {"name": f"{name[:200].rstrip('.-')}.{key or format(time.time_ns(), 'x')}"},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]},
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": printable(message),
        "source": {"component": "netready", "host": name},
        "reportingComponent": "netready",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }


class Events:
    def __init__(self, api: Api, stagger: Callable[[], float]) -> None:
        self._api = api
        self._stagger = stagger
        self._bucket = Bucket(_BURST, _PER_SECOND)
        self._warnings = Bucket(_WARNING_BURST, _WARNINGS_PER_SECOND)
        self._waiting: deque[Json] = deque(maxlen=_BURST + _WARNING_BURST)
        self._alarm = Alarm()
        self._last_error = ""

    def record(self, node: Json, reason: str, message: str, warning: bool) -> None:
        self.add(event_on(node, reason, message, warning))

    def record_warning(self, node: Json, reason: str, message: str) -> None:
        """A probe's. These have an allowance of their own, so that they never use up that of faults."""
        if self._warnings.allows():
            self._waiting.append(event_on(node, reason, message, warning=True))

    def add(self, event: Json) -> None:
        if self._bucket.allows():
            self._waiting.append(event)

    def flush(self) -> None:
        if self._waiting:
            self._alarm.ring()

    async def run(self) -> None:
        while True:
            await self._alarm.wait(None)
            await asyncio.sleep(self._stagger() * _STAGGERS)
            while self._waiting:
                await self._send(self._waiting.popleft())

    async def _send(self, event: Json) -> None:
        for attempt in range(_TRIES):
            try:
                await self._api.send("POST", NODE_EVENTS, event)
                return
            except ApiError as error:
                if error.status != 409 and str(error) != self._last_error:
                    self._last_error = str(error)
                    log.warning("an Event was not recorded: %s", error)
                if 400 <= error.status < 500 and error.status != 429:
                    return
                await asyncio.sleep(backoff(attempt + 2))


# MERGED: The Events of an override.
#
# The command records them, as the agent may be dead. So does the agent, as the annotation may have been
# set by hand. Both give an Event the same name, so it is there once.


def began(node: Json, until: float) -> Json:
    reason = override_reason(node)
    message = f"netready adds no taint until {timestamp(until)}" + (f"; set {reason}" if reason else "")
    return event_on(node, "OverrideSet", message, warning=True, key=f"override-{until:.0f}")


def ended(node: Json, until: float) -> Json:
    message = "the override has ended, and netready decides on taints again"
    return event_on(node, "OverrideEnded", message, warning=False, key=f"override-{until:.0f}-ended")
