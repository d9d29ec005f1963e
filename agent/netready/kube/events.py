"""Composes and sends all of netready's Events on a Node. They are rate-limited, and never delay a taint."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from netready.kube import pacing
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.model import Json, Problem, Verdict
from netready.policy.node import override_reason
from netready.policy.notes import Note
from netready.util.pacing import Wakeup
from netready.util.text import printable
from netready.util.timetext import timestamp

log = logging.getLogger(__name__)

NODE_EVENTS = "/api/v1/namespaces/default/events"


def event_on(node: Json, reason: str, message: str, warning: bool, key: str = "") -> Json:
    """Builds an Event for the Node.

    If several Events for one Node have the same `key`, the API server accepts only the first.
    """
    name, now = node["metadata"]["name"], timestamp(time.time())
    return {
        # The name is chosen here and not by the server, so that a retry cannot make a second Event.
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
    def __init__(self, api: Api, jitter: Callable[[], float], rate: pacing.Rate | None = None) -> None:
        self._api = api
        self._jitter = jitter
        rate = rate or pacing.EVENTS
        self._bucket = rate.bucket()
        self._warnings = pacing.WARNING_EVENTS.bucket()
        self._waiting: deque[Json] = deque(maxlen=rate.burst + pacing.WARNING_EVENTS.burst)
        self._wakeup = Wakeup()
        self._last_error = ""

    def record_warning(self, node: Json, note: Note) -> None:
        """Records a probe's warning, under a rate limit that is separate from the limit for faults."""
        if self._warnings.allows():
            self._waiting.append(
                event_on(node, note.reason, f"{note.probe} warns: {note.message}", warning=True)
            )

    def add(self, event: Json) -> None:
        if self._bucket.allows():
            self._waiting.append(event)

    def flush(self) -> None:
        if self._waiting:
            self._wakeup.set()

    async def run(self) -> None:
        while True:
            await self._wakeup.wait(None)
            await asyncio.sleep(self._jitter() * pacing.EVENT_JITTER_FACTOR)
            while self._waiting:
                retry = pacing.retrying(pacing.EVENT_RETRY, when=_is_worth_a_retry)
                # An Event that cannot be recorded is dropped, and _send has logged why.
                with contextlib.suppress(ApiError):
                    await retry(self._send, self._waiting.popleft())

    async def _send(self, event: Json) -> None:
        try:
            await self._api.send("POST", NODE_EVENTS, event)
        except ApiError as error:
            if error.status != 409 and str(error) != self._last_error:
                self._last_error = str(error)
                log.warning("an Event was not recorded: %s", error)
            raise


def _is_worth_a_retry(error: ApiError) -> bool:
    return error.status == 429 or not 400 <= error.status < 500


class TaintChange(NamedTuple):
    """Something that happens to a taint, and the words of its Event."""

    reason: str
    action: str
    remark: str = ""

    def event(self, node: Json, key: str, cause: str) -> Json:
        message = f"taint {key} {self.action}{self.remark}" + (f": {cause}" if cause else "")
        return event_on(node, self.reason, message, warning=self != TAINT_LIFTED)


TAINT_ADDED = TaintChange("TaintAdded", "added")
TAINT_LIFTED = TaintChange("TaintLifted", "lifted")
TAINT_HELD_BACK = TaintChange("TaintHeldBack", "held back", " by the fleet budget")
STARTUP_TIMED_OUT = TaintChange("StartupTimeout", "lifted", ", though readiness is still unknown")
STARTUP_TAINT_REPLACED = TaintChange(
    "StartupTimeout", "lifted", ", as the node was ready before, and taints within the budget take over"
)


def condition_changed(node: Json, name: str, verdict: Verdict) -> Json:
    message = f"{name} is {verdict.status}: {verdict.message}"
    return event_on(node, verdict.reason, message, warning=verdict.status != "True")


def invalid_config(node: Json, problem: Problem) -> Json:
    return event_on(node, "InvalidConfig", problem.message, warning=True)


def override_set(node: Json, until: float) -> Json:
    """Builds the Event for the start of an override.

    `netready override` records this Event, as the agent may be dead. The agent records it too, as the
    override's annotation may have been set by hand. Both give the Event the same name, so the API server
    keeps only one.
    """
    reason = override_reason(node)
    message = f"netready adds no taint until {timestamp(until)}" + (f"; set {reason}" if reason else "")
    return event_on(node, "OverrideSet", message, warning=True, key=f"override-{until:.0f}")


def override_ended(node: Json, until: float) -> Json:
    """Builds the Event for the end of an override, which `netready override` and the agent both record."""
    message = "the override has ended, and netready decides on taints again"
    return event_on(node, "OverrideEnded", message, warning=False, key=f"override-{until:.0f}-ended")
