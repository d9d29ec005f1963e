"""The only writer of the Node. Each round looks at the newest verdict and Node, and writes what differs."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from netready import names
from netready.config import Settings
from netready.kube.budget import Budget
from netready.kube.client import MERGE_PATCH, NODES, STRATEGIC_PATCH, Api
from netready.kube.errors import ApiError, retrying
from netready.kube.events import Events
from netready.kube.peers import PeerSampler
from netready.kube.watch import NodeWatch
from netready.model import Json, Problem
from netready.pacing import Alarm, Bucket
from netready.policy import gates, mirror, status
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.gates import Gates, Slot

log = logging.getLogger(__name__)

_RACES_WITHOUT_PAUSE = 5
# The wall clock, by which an override ends, can be stepped while we sleep.
_LONGEST_SLEEP = 60.0


def now() -> Now:
    return Now(time.monotonic(), time.time())


@dataclass(frozen=True)
class Verdicts:
    """All that the probing loop hands to the publishing one."""

    node_uid: str
    judgement: Judgement
    settings: Settings
    problems: tuple[Problem, ...] = ()
    frozen: bool = False


class _Outdated(Exception):
    """The Node changed under a write."""


class Publisher:
    def __init__(
        self,
        api: Api,
        watch: NodeWatch,
        sampler: PeerSampler,
        boot_id: str,
        dry_run: bool,
        on_taint: Callable[[str, str], None],
    ) -> None:
        self.events = Events(api)
        self.gates: Gates | None = None
        self.budget: Budget | None = None
        self.error = ""
        self.written_at: float | None = None
        self.holds = 0
        self.rehearsed: dict[str, str] = {}
        self._api = api
        self._watch = watch
        self._sampler = sampler
        self._boot_id = boot_id
        self._dry_run = dry_run
        self._on_taint = on_taint
        self._verdicts: Verdicts | None = None
        self._announced: tuple[Problem, ...] = ()
        self._heartbeat_at = time.monotonic()
        self._heartbeat_share = random.uniform(0.9, 1)
        self._unanswered_version: str | None = None
        self._mirrored = self._yielded = False
        self._testimony: str | None = None
        self._alarm = Alarm()
        # Against a writer that undoes our work as fast as we redo it.
        self._repairs = Bucket(20, 1)

    def submit(self, verdicts: Verdicts) -> None:
        if verdicts != self._verdicts:
            self._verdicts = verdicts
            self._alarm.ring()

    def testify(self, testimony: str) -> None:
        if testimony != self._testimony:
            self._testimony = testimony
            self._alarm.ring()

    def wake(self) -> None:
        self._alarm.ring()

    async def run(self) -> None:
        published = None
        while True:
            await self._alarm.wait(self._sleep())
            written_at, is_repair = self.written_at, self._verdicts is published
            published = self._verdicts
            # News cuts a back-off short, so that one refused write does not hold up the others.
            await retrying(self._failed, self._alarm.wait)(self._publish)
            if self.error:
                log.info("publishing works again")
            self.error = ""
            if is_repair and self.written_at != written_at:
                await asyncio.sleep(self._repairs.spend())

    def _sleep(self) -> float:
        if not self._current():
            return _LONGEST_SLEEP
        times = [self.gates and self.gates.due, self.budget and self.budget.retry_at, self._heartbeat_due()]
        return min(_LONGEST_SLEEP, *(at - time.monotonic() for at in times if isinstance(at, float)))

    def _heartbeat_due(self) -> float:
        every = (
            self._verdicts.settings.timing.heartbeat if self._verdicts and not self._dry_run else float("inf")
        )
        return self._heartbeat_at + every * self._heartbeat_share

    def _failed(self, error: ApiError) -> None:
        if str(error) != self.error:
            log.warning("%s; trying again", error)
        self.error = str(error)

    def _current(self) -> tuple[Json, Verdicts] | None:
        node, verdicts = self._watch.node, self._verdicts
        return (
            (node, verdicts) if node and verdicts and verdicts.node_uid == node["metadata"]["uid"] else None
        )

    def _decide(self, slot: Slot) -> tuple[Json, Verdicts, Gates]:
        """Called again after every wait, so that no write carries an old verdict."""
        current = self._current()
        if not current or not self.budget or self.budget.uid != current[1].node_uid:
            raise _Outdated
        node, verdicts = current
        return (
            node,
            verdicts,
            gates.decide(node, verdicts.judgement, verdicts.settings, slot, now(), verdicts.frozen),
        )

    async def _publish(self) -> None:
        for _ in range(_RACES_WITHOUT_PAUSE):
            if not (current := self._current()):
                return
            if not self.budget or self.budget.uid != current[1].node_uid:
                self.budget = Budget(self._api, self._watch.name, current[1].node_uid)
            try:
                if self._dry_run:
                    self._rehearse()
                else:
                    await self._round(self.budget)
                return
            except _Outdated:
                await self._watch.reread()
            finally:
                self.events.flush()
        raise ApiError(409, "other writers keep changing the Node")

    def _rehearse(self) -> None:
        node, _, decided = self._decide(Slot.HELD)
        present, wanted = _keys(gates.taints_of(node)), _keys(decided.taints) - set(decided.lift_startup)
        changes = {
            key: "would be added" if key in wanted else "would be lifted" for key in sorted(present ^ wanted)
        }
        for key, change in changes.items():
            if self.rehearsed.get(key) != change:
                self._on_taint(key, change)
        self.gates, self.rehearsed = decided, changes

    async def _round(self, budget: Budget) -> None:
        errors: list[ApiError] = []

        @contextlib.contextmanager
        def independently() -> Iterator[None]:
            """One refused write blocks no other. A server that does not answer would refuse them all."""
            try:
                yield
            except ApiError as error:
                if error.status in (0, 401, 429):
                    raise
                errors.append(error)

        slot = Slot.UNSURE
        with independently():
            slot = await self._claim(budget)
        node, _, decided = self._decide(slot)
        if _keys(decided.taints) - _keys(gates.taints_of(node)):
            with independently():
                await self._write_taints(slot)
        with independently():
            await self._write_status(slot)
        with independently():
            await self._write_taints(slot)
        with independently():
            await self._lift_startup(slot)
        with independently():
            await self._release(budget, slot)
        self._announce(slot)
        if errors:
            raise errors[0]

    async def _claim(self, budget: Budget) -> Slot:
        node, verdicts, decided = self._decide(Slot.UNSURE)
        taints = verdicts.settings.taints
        if not decided.wants_slot:
            budget.stop_waiting()
            return Slot.UNSURE
        if taints.budget_share == 100:
            return Slot.HELD
        # `netready override` frees the slot of a node whose taints it lifts, and so may an operator.
        if not gates.uses_budget(node, verdicts.settings) or time.monotonic() >= self._heartbeat_due():
            budget.doubt()
        if taints.budget_share is not None and self._sampler.node_count is None:
            await self._sampler.refresh()
        return await budget.claim(taints.slots(self._sampler.node_count or 0))

    async def _release(self, budget: Budget, slot: Slot) -> None:
        node, verdicts, decided = self._decide(slot)
        settings = verdicts.settings
        if (
            verdicts.frozen
            or gates.uses_budget(node, settings)
            or (decided.wants_slot and slot is not Slot.REFUSED)
        ):
            return
        if settings.taints.budget_share == 100 or not (
            settings.taints.enabled or settings.mirror_network_unavailable
        ):
            # No slot is needed, and the agent may have no right to Leases. One from before still goes.
            with contextlib.suppress(ApiError):
                if await budget.holds_any():
                    await budget.release()
        elif await budget.holds_any():
            if self._unanswered_version == node["metadata"]["resourceVersion"]:
                # A taint may still be on its way to the server. Any write makes its version stale.
                await asyncio.sleep(1)
                await self._write_status(slot, force=True)
                raise _Outdated
            await budget.release()

    async def _write_taints(self, slot: Slot) -> None:
        node, verdicts, decided = self._decide(slot)
        if decided.taints == gates.taints_of(node):
            return
        before, after = _keys(gates.taints_of(node)), _keys(decided.taints)
        await self._patch_taints(node, decided.taints)
        overall = verdicts.judgement.verdicts.get(names.POD_NETWORK_READY)
        for key in sorted(after - before):
            cause = verdicts.judgement.verdicts.get(key, overall)
            self._tell(node, key, "added", "TaintAdded", f": {cause.message}" if cause else "", warning=True)
        for key in sorted(before - after):
            self._tell(node, key, "lifted", "TaintLifted", "", warning=False)

    async def _lift_startup(self, slot: Slot) -> None:
        node, verdicts, decided = self._decide(slot)
        if not decided.lift_startup:
            return
        remaining = [taint for taint in gates.taints_of(node) if taint["key"] not in decided.lift_startup]
        await self._patch_taints(node, remaining)
        for key in decided.lift_startup:
            if decided.startup_timed_out:
                why = (
                    ", though readiness is still unknown: "
                    f"{verdicts.judgement.verdicts[names.POD_NETWORK_READY].message}"
                )
                self._tell(node, key, "lifted", "StartupTimeout", why, warning=True)
            else:
                self._tell(node, key, "lifted", "TaintLifted", "", warning=False)

    async def _patch_taints(self, node: Json, taints: list[Json]) -> None:
        """A patch replaces the whole list, so it must apply to the very Node that it was worked out from."""
        version = node["metadata"]["resourceVersion"]
        guard = {"resourceVersion": version, "uid": node["metadata"]["uid"]}
        try:
            await self._patch("", {"metadata": guard, "spec": {"taints": taints or None}}, MERGE_PATCH)
        except ApiError as error:
            if error.status == 0 or error.status >= 500:
                self._unanswered_version = version
            raise

    async def _write_status(self, slot: Slot, force: bool = False) -> None:
        node, verdicts, decided = self._decide(slot)
        heartbeat = force or time.monotonic() >= self._heartbeat_due()
        if self._mirrored and mirror.published(node) and not mirror.is_ours(node) and not self._yielded:
            log.warning("another writer has overwritten NetworkUnavailable; leaving it to them")
            self._yielded = True
        self._mirrored = mirror.is_closed(node)
        mirroring = verdicts.settings.mirror_network_unavailable
        extras = status.Extras(self._boot_id, mirroring, self._yielded, self._testimony, verdicts.frozen)
        patch = status.status_patch(node, verdicts.judgement, decided, extras, now(), heartbeat)
        if patch is None:
            return
        await self._patch("/status", patch, STRATEGIC_PATCH)
        self._heartbeat_at = time.monotonic()
        self._mirrored = mirror.CLOSED in (one.get("reason") for one in patch["status"]["conditions"])
        for name, verdict in status.news(node, verdicts.judgement).items():
            message = f"{name} is {verdict.status}: {verdict.message}"
            self.events.record(node, verdict.reason, message, warning=verdict.status != "True")

    async def _patch(self, subresource: str, patch: Json, kind: str) -> None:
        try:
            path = f"{NODES}/{self._watch.name}{subresource}"
            self._watch.offer(await self._api.send("PATCH", path, patch, kind, {"fieldManager": "netready"}))
        except ApiError as error:
            if error.status in (404, 409) or (error.status == 422 and "metadata.uid" in str(error)):
                raise _Outdated from error
            raise
        self.written_at = time.time()

    def _announce(self, slot: Slot) -> None:
        node, verdicts, decided = self._decide(slot)
        if decided.held_back and not (self.gates and self.gates.held_back):
            self.holds += 1
            for key in decided.held_back:
                self._tell(node, key, "held back", "TaintHeldBack", " by the fleet budget", warning=True)
        for problem in verdicts.problems:
            if problem not in self._announced:
                self.events.record(node, "InvalidConfig", problem.message, warning=True)
        self.gates, self._announced = decided, verdicts.problems

    def _tell(self, node: Json, key: str, what: str, reason: str, detail: str, warning: bool) -> None:
        self._on_taint(key, what)
        self.events.record(node, reason, f"taint {key} {what}{detail}", warning)


def _keys(taints: list[Json]) -> set[str]:
    return {taint["key"] for taint in taints}
