"""The publishing loop: it decides when a round of writes is due, and retries the round until it works."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable

from msgspec.structs import replace

from netready.kube import events, pacing
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.events import Events
from netready.kube.fleet_size import FleetSize
from netready.kube.slots import Budget
from netready.kube.watch import NodeWatch
from netready.kube.writer import LostRace, NodeWriter, Outdated, Verdicts, WriterContext, now
from netready.model import Json, Problem
from netready.policy.budget import Slot, offered_slot
from netready.policy.conditions import Judgement
from netready.policy.gates import Gates
from netready.policy.node import keys_of, override_until, taints_of
from netready.policy.node_status import ProofEntries
from netready.policy.notes import outline, to_publish
from netready.policy.taints import startup_keys_on
from netready.proof.surveys import PathReport, parse_annotation
from netready.util.pacing import Wakeup

log = logging.getLogger(__name__)

# An override ends by the wall clock, which can be stepped during a sleep, so no sleep is longer than this.
_LONGEST_SLEEP = 60.0


class Publisher:
    def __init__(
        self,
        api: Api,
        watch: NodeWatch,
        fleet: FleetSize,
        boot_id: str,
        dry_run: bool,
        on_taint: Callable[[str, str], None],
    ) -> None:
        self.events = Events(api, fleet.jitter)
        self.gates: Gates | None = None
        self.error = ""
        self.holds = 0
        # `tried_at` is when the last round of writes began. Retries and an idle loop begin rounds too, so an
        # old time means that the loop is stuck.
        self.tried_at = time.monotonic()
        self.dry_run_changes: dict[str, str] = {}
        self._context = WriterContext(api, watch, fleet, self.events, on_taint, boot_id)
        self._dry_run = dry_run
        self._writer: NodeWriter | None = None
        self._verdicts: Verdicts | None = None
        self._announced: tuple[Problem, ...] = ()
        self._override_until: float | None = None
        self._wakeup = Wakeup()
        self._annotations = PacedAnnotations(fleet.wide_jitter, self._wakeup.set)
        self._repeats = pacing.REPEATED_WRITES.bucket()

    @property
    def budget(self) -> Budget | None:
        return self._writer.budget if self._writer else None

    @property
    def soft_taint_refused(self) -> bool:
        return bool(self._writer and self._writer.soft_taint_denied)

    @property
    def written_at(self) -> float | None:
        return self._writer.written_at if self._writer else None

    def submit(self, verdicts: Verdicts) -> None:
        if verdicts != self._verdicts:
            self._verdicts = verdicts
            self._wakeup.set()

    def submit_canary_status(self, canary_status: str) -> None:
        self._annotations.submit(replace(self._annotations.newest, canary_status=canary_status))

    def submit_proof(self, proof: str, wants_trial_pod: bool) -> None:
        self._annotations.submit(
            replace(self._annotations.newest, proof=proof, wants_trial_pod=wants_trial_pod)
        )

    def wake(self) -> None:
        self._wakeup.set()

    async def run(self) -> None:
        published = None
        while True:
            await self._wakeup.wait(self._sleep())
            if await self._wait_for_jitter(published):
                await self._add_soft_taint_ahead(published)
            written_at, is_repair = self.written_at, self._verdicts is published
            published = self._verdicts
            await pacing.retrying(pacing.RETRY, self._failed, sleep=self._back_off)(self._publish)
            if self.error:
                log.info("publishing works again")
            self.error = ""
            if is_repair and self.written_at != written_at:
                await asyncio.sleep(self._repeats.spend())

    async def _wait_for_jitter(self, published: Verdicts | None) -> bool:
        """Waits a random time before a write, since one fault can make every node write at once.

        The wait is shortest when the node has just become suspect and needs the soft taint. The result is
        True in that case.
        """
        fleet, ends_at, is_urgent = self._context.fleet, math.inf, False
        while (change := self._change_since(published)) and not self._annotations.are_urgent:
            before, after = change
            if after.suspect and not before.suspect and not is_urgent:
                ends_at, is_urgent = min(ends_at, time.monotonic() + fleet.soft_taint_jitter()), True
            elif math.isinf(ends_at):
                is_news = _outline(before) != _outline(after)
                ends_at = time.monotonic() + (fleet.jitter() if is_news else 0)
            if time.monotonic() < ends_at:
                await self._wakeup.wait(ends_at - time.monotonic())
            else:
                return is_urgent
        return False

    async def _add_soft_taint_ahead(self, published: Verdicts | None) -> None:
        """Adds the soft taint alone, and holds back the other writes until the canary's annotation is due.

        The short random wait before the soft taint allows for only one request from each node. Writing the
        conditions would be a second request, so they share one later patch with the canary's annotation.
        """
        if not (self._writer and self._annotations.are_delayed):
            return
        # After an error, the full round starts at once and retries.
        with contextlib.suppress(ApiError):
            await self._writer.add_soft_taint()
            while self._annotations.are_delayed and self._change_since(published):
                await self._wakeup.wait(_LONGEST_SLEEP)

    def _change_since(self, published: Verdicts | None) -> tuple[Judgement, Judgement] | None:
        """Returns the published and the newest judgement, or None if the write needs no random wait.

        A node that is joining the cluster never waits. Nor do the few nodes to which the controller has
        offered a free slot in the taint budget.
        """
        current = self._current()
        if not (published and current and published.node_uid == current[1].node_uid):
            return None
        node, verdicts = current
        if published.judgement.joining or startup_keys_on(node, verdicts.settings):
            return None
        return (published.judgement, verdicts.judgement) if offered_slot(node) is None else None

    async def _back_off(self, seconds: float) -> None:
        """Waits before a failed round of writes is retried.

        A new verdict or a change to the Node ends the wait early, so that one refused write does not hold up
        the others.
        """
        ends_at, before = time.monotonic() + seconds, self._verdicts
        await asyncio.sleep(min(seconds, self._repeats.spend()))
        await self._wakeup.wait(ends_at - time.monotonic())
        if self._verdicts is not before:
            # When a network outage ends, every agent has a new verdict in the same instant.
            await asyncio.sleep(min(self._context.fleet.jitter(), ends_at - time.monotonic()))

    def _sleep(self) -> float:
        if not (current := self._current()):
            return _LONGEST_SLEEP
        times = [self.gates.due if self.gates else None]
        if self._writer:
            times += [self._writer.budget.due, self._writer.heartbeat_due(current[1].settings)]
        return min([_LONGEST_SLEEP, *(at - time.monotonic() for at in times if at is not None)])

    def _failed(self, error: ApiError) -> None:
        if str(error) != self.error:
            log.warning("%s; trying again", error)
        self.error = str(error)

    def _current(self) -> tuple[Json, Verdicts] | None:
        node, verdicts = self._context.watch.node, self._verdicts
        return (
            (node, verdicts) if node and verdicts and verdicts.node_uid == node["metadata"]["uid"] else None
        )

    async def _publish(self) -> None:
        retry = pacing.retrying(pacing.LOST_RACE_RETRY, when=lambda error: isinstance(error, LostRace))
        await retry(self._write_round)

    async def _write_round(self) -> None:
        self.tried_at = time.monotonic()
        if not (current := self._current()):
            return
        node, verdicts = current
        if self._dry_run:
            self._record_dry_run(node, verdicts)
            return
        if not self._writer or self._writer.budget.uid != verdicts.node_uid:
            self._writer, self.gates = NodeWriter(self._context, node, self._current), None
            self._annotations.release()
        try:
            await self._writer.write(self._annotations.due)
        except Outdated:
            await self._context.watch.reread()
            raise
        finally:
            self._announce(node, verdicts, self._writer.gates)
            self._announce_override(node)
            self.events.flush()

    def _record_dry_run(self, node: Json, verdicts: Verdicts) -> None:
        decided = verdicts.decide(node, Slot.HELD)
        present, wanted = keys_of(taints_of(node)), keys_of(decided.taints) - set(decided.lift_startup)
        changes = {
            key: "would be added" if key in wanted else "would be lifted" for key in sorted(present ^ wanted)
        }
        for key, change in changes.items():
            if self.dry_run_changes.get(key) != change:
                self._context.on_taint(key, change)
        self.gates, self.dry_run_changes = decided, changes

    def _announce(self, node: Json, verdicts: Verdicts, decided: Gates | None) -> None:
        if not decided:
            return
        if decided.held_back and not (self.gates and self.gates.held_back):
            self.holds += 1
            for key in decided.held_back:
                self._context.announce(node, key, events.TAINT_HELD_BACK)
        problems = () if verdicts.judgement.awaits_kubelet else verdicts.problems
        for problem in problems:
            if problem not in self._announced:
                self.events.add(events.invalid_config(node, problem))
        self.gates, self._announced = decided, problems

    def _announce_override(self, node: Json) -> None:
        before, self._override_until = self._override_until, override_until(node, now())
        if self._override_until and self._override_until != before:
            self.events.add(events.override_set(node, self._override_until))
        elif before and not self._override_until:
            self.events.add(events.override_ended(node, before))


def _outline(judgement: Judgement) -> object:
    """Returns the parts of a judgement that can change a taint, a condition's status or the set of notes."""
    tracks = {
        name: (track.status, track.at_fault, set(track.faults)) for name, track in judgement.tracks.items()
    }
    return (
        tracks,
        judgement.suspicion.active,
        outline(to_publish(judgement.notes)),
    )


class PacedAnnotations:
    """Delays the annotations of the canary and the trials, as one fault can change them on every node."""

    def __init__(self, jitter: Callable[[], float], on_due: Callable[[], None]) -> None:
        self.newest = self.due = ProofEntries()
        self._jitter = jitter
        self._on_due = on_due
        self._timer: asyncio.TimerHandle | None = None
        self._urgent_since = -math.inf

    @property
    def are_urgent(self) -> bool:
        """Whether a trial or a canary has just come or gone, so that writes do not wait.

        Only a few nodes run a trial at once, so their writes cannot flood the API server. A canary's new
        address cannot wait, because peers that still try the old address may blame themselves.
        """
        return time.monotonic() < self._urgent_since + pacing.URGENT_FOR

    @property
    def are_delayed(self) -> bool:
        return self.due != self.newest

    def submit(self, entries: ProofEntries) -> None:
        if entries == self.newest:
            return
        if _pods_in(entries) != _pods_in(self.newest):
            self._urgent_since = time.monotonic()
        self.newest = entries
        if self.are_urgent or not (wait := self._jitter()):
            self.release()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(wait, self.release)

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self.are_delayed:
            self.due = self.newest
            self._on_due()


def _pods_in(entries: ProofEntries) -> object:
    report = parse_annotation(entries.canary_status or "", PathReport)
    return entries.wants_trial_pod, report and (report.canary.addresses, report.trial, report.guests)
