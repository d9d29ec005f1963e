"""The canary's loop: run the tests, report to the node's agent, and take the next targets from its answer."""

import logging
import socket
import threading
import time

import msgspec

from netready.proof.pod import protocol
from netready.proof.pod.echo import Echo, Request, listen_everywhere
from netready.proof.pod.exchange import Ping, exchange
from netready.proof.pod.protocol import ROUTE
from netready.proof.pod.survey import CanaryOptions, Survey
from netready.proof.pod.wire import Flag, Packet
from netready.proof.reports import Observed

log = logging.getLogger(__name__)

_SECONDS_PER_ROUND = 0.5
# The canary repeats its tests for at most this many seconds before it reports, or the agent would think that
# the canary had stopped.
_LONGEST_RETESTING = 3.6


class Canary:
    def __init__(self, options: CanaryOptions) -> None:
        self._options = options
        self._survey = Survey(options)
        self._listener = listen_everywhere(options.port)
        self._wake = threading.Event()
        self._round_began = 0.0
        self._complaint = ""
        self._reported: Observed | None = None

    def run(self) -> None:
        for work in (self._serve, *self._survey.background_work()):
            threading.Thread(target=work, daemon=True).start()
        while True:
            self._look()
            if not self._agent_is_up_to_date():
                self._tell_agent()
            self._wake.wait(max(0, self._round_began + self._options.interval - time.monotonic()))

    def _serve(self) -> None:
        echo = Echo(self._survey.key, self._on_request)
        while True:
            time.sleep(echo.answer(self._listener))

    def _on_request(self, request: Request) -> Packet:
        if request.signed and Flag.LOOK in request.flags:
            self._wake.set()
        return self._survey.hear(request)

    def _look(self) -> None:
        """Runs one round of tests.

        If a result has changed, it runs further rounds until the change is confirmed or time runs out.
        """
        self._round(first=True)
        deadline = self._round_began + _LONGEST_RETESTING
        while self._survey.in_doubt and time.monotonic() < deadline:
            self._round(first=False)

    def _round(self, first: bool) -> None:
        earliest = self._round_began + min(_SECONDS_PER_ROUND, self._options.interval)
        time.sleep(max(0, earliest - time.monotonic()))
        self._wake.clear()
        self._round_began = time.monotonic()
        self._survey.round(first)

    def _agent_is_up_to_date(self) -> bool:
        """Sends one echo in place of an unchanged report, because an echo costs the agent far less."""
        if self._survey.report().observed != self._reported:
            return False
        heartbeat = Ping(*self._options.agent, self._survey.key, Flag.NO_NEWS)
        exchange([heartbeat], min(_SECONDS_PER_ROUND, self._options.interval))
        return heartbeat.reply is not None and Flag.NO_NEWS in heartbeat.reply.flags

    def _tell_agent(self) -> None:
        report, self._reported = self._survey.report(), None
        try:
            with socket.create_connection(self._options.agent, timeout=5) as agent:
                body = msgspec.json.encode(report)
                if self._survey.follow(protocol.ask(agent, "POST", ROUTE, self._options.pod_uid, body)):
                    self._wake.set()
            self._reported, complaint = report.observed, ""
        except OSError as error:
            complaint = f"the node's agent does not take the report: {error}"
        if complaint != self._complaint:
            log.log(
                logging.WARNING if complaint else logging.INFO,
                "%s",
                complaint or "the node's agent takes the report",
            )
        self._complaint = complaint
