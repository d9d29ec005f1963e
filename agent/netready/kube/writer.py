"""Makes one round of writes to a Node, in an order that never taints more nodes than the budget allows:

claim a slot, add taints, write conditions, lift taints, lift start-up taints, release the slot

A patch that adds a hard taint also lifts the taints that are due to go, so that a swap is one write.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from netready import names
from netready.kube import events, pacing
from netready.kube.client import MERGE_PATCH, NODES, STRATEGIC_PATCH, Api
from netready.kube.errors import ApiError
from netready.kube.events import Events, TaintChange
from netready.kube.fleet_size import FleetSize
from netready.kube.slots import Budget
from netready.kube.watch import NodeWatch
from netready.model import Json, Problem
from netready.policy import gates, mirror, node_status
from netready.policy.budget import Slot, slot_count, uses_budget
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.gates import Gates
from netready.policy.node import is_ready, keys_of, taints_of
from netready.policy.node_status import ProofEntries
from netready.profiles.settings import Settings, TaintSettings

log = logging.getLogger(__name__)


def now() -> Now:
    return Now(time.monotonic(), time.time())


@dataclass(frozen=True)
class Verdicts:
    """Holds everything that the probing loop hands to the publishing loop."""

    node_uid: str
    judgement: Judgement
    settings: Settings
    problems: tuple[Problem, ...] = ()
    # While the agent has no valid config, it is frozen: it changes no taint but the start-up taints.
    frozen: bool = False
    memory_annotation: str = ""
    config_annotation: str = ""

    def decide(self, node: Json, slot: Slot, may_add_soft: bool = True) -> Gates:
        return gates.decide(node, self.judgement, self.settings, slot, now(), self.frozen, may_add_soft)


@dataclass(frozen=True)
class WriterContext:
    """Holds the parts that outlive a NodeWriter, which is replaced when the Node is created anew."""

    api: Api
    watch: NodeWatch
    fleet: FleetSize
    events: Events
    on_taint: Callable[[str, str], None]
    boot_id: str

    def announce(self, node: Json, key: str, change: TaintChange, cause: str = "") -> None:
        self.on_taint(key, change.action)
        self.events.add(change.event(node, key, cause))


class LostRace(ApiError):
    """The Node or the verdicts changed during a round of writes, so the round must begin again."""

    def __init__(self) -> None:
        super().__init__(409, "the Node keeps changing under our writes")


class Outdated(LostRace):
    """The API server has a newer Node than the agent does, so the Node must first be read again."""


def _statuses_and_labels(verdicts: Verdicts, decided: Gates) -> object:
    """Returns the conditions' statuses and the labels, for comparing two verdicts.

    Messages are left out, since a message that kept changing would keep a taint from being lifted.
    """
    return {name: track.status for name, track in verdicts.judgement.tracks.items()}, decided.labels


class NodeWriter:
    """Writes to the Node with one uid. Nothing that the writer remembers applies to a Node created anew."""

    def __init__(
        self, context: WriterContext, node: Json, current: Callable[[], tuple[Json, Verdicts] | None]
    ) -> None:
        self.budget = Budget(context.api, context.fleet, context.watch.name, node["metadata"]["uid"])
        self.gates: Gates | None = None
        self.written_at: float | None = None
        self._context = context
        self._current = current
        self._slot = Slot.UNSURE
        # `_claimed_under` has the taint settings with which this round asked for a budget slot, or None if it
        # has not asked.
        self._claimed_under: TaintSettings | None = None
        # `_offered` has the condition statuses and labels that this round tried to write. A refused write
        # counts too, because a refused status patch must not keep a taint on the Node.
        self._offered: object = None
        self._proof = ProofEntries()
        self._heartbeat_at = self._slot_checked_at = time.monotonic()
        self._heartbeat_share = pacing.HEARTBEAT_SHARE.draw()
        # A patch that got no answer may still be applied, as long as the Node is at this resourceVersion.
        # The agent's last process may have left such a patch too.
        self._exposed_version: str = node["metadata"]["resourceVersion"]
        self._mirrored = self._yielded = False
        self._was_ready = True
        self._denied_at = -math.inf

    @property
    def soft_taint_denied(self) -> bool:
        """Whether a webhook or an admission policy has lately denied a patch that added the soft taint."""
        return time.monotonic() < self._denied_at + pacing.SOFT_TAINT_DENIED_PAUSE

    def heartbeat_due(self, settings: Settings) -> float:
        return self._heartbeat_at + settings.timing.heartbeat * self._heartbeat_share

    async def write(self, proof: ProofEntries) -> None:
        errors: list[ApiError] = []
        self._proof = proof
        steps = self._claim, self._add_taints, self._write_status, self._write_taints, self._lift_startup
        for step in (*steps, self._release):
            # Wait out any Retry-After before deciding, or the request would carry an old verdict.
            await self._context.api.throttling()
            try:
                await step()
            except ApiError as error:
                # The round goes on after a refusal, unless a race was lost or the next write would fail too.
                if isinstance(error, LostRace) or error.status in (0, 401, 429):
                    raise
                errors.append(error)
        self.gates = self._decide()[2]
        if errors:
            raise errors[0]

    async def add_soft_taint(self) -> None:
        """Adds the soft taint alone. It raises LostRace if a hard taint is due, since that needs a slot."""
        self._slot, self._claimed_under = Slot.UNSURE, None
        await self._context.api.throttling()
        await self._add_taints()

    def _latest(self) -> tuple[Json, Verdicts]:
        current = self._current()
        if not current or current[1].node_uid != self.budget.uid:
            raise LostRace
        return current

    def _decide(self) -> tuple[Json, Verdicts, Gates]:
        """Returns the newest Node and verdicts, and the taints and labels that they call for.

        Each step of a round calls this again, so that no write carries an old verdict.
        """
        node, verdicts = self._latest()
        decided = verdicts.decide(node, self._slot, may_add_soft=not self.soft_taint_denied)
        if decided.wants_slot and self._claimed_under != verdicts.settings.taints:
            raise LostRace
        return node, verdicts, decided

    async def _claim(self) -> None:
        self._slot, self._claimed_under = Slot.UNSURE, None
        budget = self.budget
        node, verdicts = self._latest()
        settings, taints = verdicts.settings, verdicts.settings.taints
        budget.review()
        decided = verdicts.decide(node, Slot.UNSURE)
        if not decided.wants_slot:
            budget.stop_waiting(keep_back_off=bool(decided.held_back))
            return
        self._claimed_under = taints
        if taints.budget_share == 100:
            budget.stop_waiting()
            self._slot = Slot.HELD
            return
        # Another node may have taken our slot over, so the Lease is checked now and then, and at once when
        # the Node is Ready again. The check has its own timer, as every status write resets the heartbeat.
        check_at = self._slot_checked_at + settings.timing.heartbeat * self._heartbeat_share
        if time.monotonic() >= check_at or (is_ready(node) and not self._was_ready):
            self._slot_checked_at = time.monotonic()
            await budget.check_holdings()
        self._was_ready = is_ready(node)
        size = slot_count(taints, 0 if taints.budget_share is None else await self._context.fleet.agents())
        self._slot = await budget.claim(node, size, in_use=uses_budget(node, settings))

    def _may_release(self) -> bool:
        node, verdicts, decided = self._decide()
        wanted = decided.wants_slot and self._slot is not Slot.REFUSED
        return not (verdicts.frozen or wanted or uses_budget(node, verdicts.settings))

    async def _release(self) -> None:
        settings = self._latest()[1].settings
        # With the budget off, the agent may lack the right to list Leases, but tries to free an old slot.
        needed = settings.taints.budget_share != 100 and (
            settings.taints.enabled or settings.mirror_network_unavailable
        )
        if not (self._may_release() and await self.budget.holdings(needed) and self._may_release()):
            return
        if self._is_exposed():
            # An unanswered taint patch may still land. Change the resourceVersion so that it fails.
            await self._write_status(force=True)
            if self._is_exposed():
                # Timestamps have whole seconds, so a second heartbeat in one second changes nothing.
                await asyncio.sleep(1)
            raise LostRace
        await self.budget.release()

    def _is_exposed(self) -> bool:
        return bool(self._exposed_version == self._latest()[0]["metadata"]["resourceVersion"])

    async def _add_taints(self) -> None:
        node, verdicts, decided = self._decide()
        present = keys_of(taints_of(node))
        added_effects = {taint["effect"] for taint in decided.taints if taint["key"] not in present}
        # Swapping a hard taint for the soft taint lets pods onto the node, so the swap waits until the
        # conditions have been written.
        opens = present - keys_of(decided.taints) and added_effects == {"PreferNoSchedule"}
        if added_effects and not opens:
            await self._apply_taints(node, verdicts, decided)

    async def _write_taints(self) -> None:
        node, verdicts, decided = self._decide()
        if keys_of(taints_of(node)) - keys_of(decided.taints):
            self._require_status_first(verdicts, decided)
        await self._apply_taints(node, verdicts, decided)

    def _require_status_first(self, verdicts: Verdicts, decided: Gates) -> None:
        """Restarts the round of writes if the verdict has changed since the conditions were written.

        Otherwise a taint could be lifted while the Node's conditions still say that it is broken.
        """
        if _statuses_and_labels(verdicts, decided) != self._offered:
            raise LostRace

    async def _apply_taints(self, node: Json, verdicts: Verdicts, decided: Gates) -> None:
        if decided.taints == taints_of(node) and not decided.records:
            return
        try:
            annotations = decided.records | node_status.note_edits(node, verdicts.judgement)
            await self._patch_taints(node, decided.taints, annotations)
        except ApiError as error:
            added = [taint for taint in decided.taints if taint not in taints_of(node)]
            adds_soft = any(taint["effect"] == "PreferNoSchedule" for taint in added)
            # A soft taint that is on the Node under an earlier key is renamed even after a denial. Starting
            # the round again would not help then.
            if not (error.is_admission_denial and adds_soft) or self.soft_taint_denied:
                raise
            # The round starts again without the soft taint, so that the other writes are not held up.
            log.warning("going on without the soft taint, which admission control denied: %s", error)
            self._denied_at = time.monotonic()
            raise LostRace from error
        self._announce_taints(node, decided.taints, verdicts)

    def _announce_taints(self, node: Json, taints: list[Json], verdicts: Verdicts) -> None:
        before, after, settings = keys_of(taints_of(node)), keys_of(taints), verdicts.settings.taints
        conditions = verdicts.judgement.verdicts
        for key in (*sorted(after - before), *sorted(before - after)):
            cause = conditions.get(key) or conditions.get(names.POD_NETWORK_READY)
            if key == settings.keys.suspect and settings.steers:
                # The soft taint comes and goes with every brief failure, so it gets no Event.
                self._context.on_taint(key, "added" if key in after else "lifted")
            elif key in after:
                self._context.announce(node, key, events.TAINT_ADDED, cause.message if cause else "")
            elif key in settings.all_startup_keys:
                self._context.announce(node, key, events.STARTUP_TAINT_REPLACED)
            else:
                self._context.announce(node, key, events.TAINT_LIFTED)

    async def _lift_startup(self) -> None:
        node, verdicts, decided = self._decide()
        if not decided.lift_startup:
            return
        self._require_status_first(verdicts, decided)
        remaining = [taint for taint in taints_of(node) if taint["key"] not in decided.lift_startup]
        await self._patch_taints(node, remaining, {})
        for key in decided.lift_startup:
            if decided.startup_timed_out:
                cause = verdicts.judgement.verdicts[names.POD_NETWORK_READY].message
                self._context.announce(node, key, events.STARTUP_TIMED_OUT, cause)
            else:
                self._context.announce(node, key, events.TAINT_LIFTED)

    async def _patch_taints(self, node: Json, taints: list[Json], annotations: Json) -> None:
        """Writes the Node's taints and annotations.

        The patch replaces the whole list of taints, so it applies only if the Node has not changed since it
        was read.
        """
        metadata = {key: node["metadata"][key] for key in ("resourceVersion", "uid")}
        if annotations:
            metadata["annotations"] = annotations
        await self._patch(node, "", {"metadata": metadata, "spec": {"taints": taints or None}}, MERGE_PATCH)

    async def _write_status(self, force: bool = False) -> None:
        node, verdicts, decided = self._decide()
        self._offered = _statuses_and_labels(verdicts, decided)
        heartbeat = force or time.monotonic() >= self.heartbeat_due(verdicts.settings)
        if self._mirrored and mirror.published(node) and not mirror.is_ours(node) and not self._yielded:
            log.warning("another writer has overwritten NetworkUnavailable; leaving it to them")
            self._yielded = True
        self._mirrored = mirror.is_closed(node)
        extras = node_status.Extras(
            self._context.boot_id,
            verdicts.settings.mirror_network_unavailable,
            self._yielded,
            self._proof,
            verdicts.frozen,
            verdicts.memory_annotation,
            verdicts.config_annotation,
        )
        patch = node_status.status_patch(node, verdicts.judgement, decided, extras, now(), heartbeat)
        if patch is None:
            return
        await self._patch(node, "/status", patch, STRATEGIC_PATCH)
        self._heartbeat_at = time.monotonic()
        self._mirrored = mirror.CLOSED in (entry.get("reason") for entry in patch["status"]["conditions"])
        for name, verdict in node_status.worth_an_event(node, verdicts.judgement).items():
            self._context.events.add(events.condition_changed(node, name, verdict))

    async def _patch(self, node: Json, subresource: str, patch: Json, kind: str) -> None:
        api, watch = self._context.api, self._context.watch
        try:
            path = f"{NODES}/{watch.name}{subresource}"
            written = await api.send("PATCH", path, patch, kind, {"fieldManager": "netready"})
            watch.offer(written)
        except ApiError as error:
            annotations = patch["metadata"].get("annotations", {})
            if (
                error.status == 422
                and "Too long" in str(error)
                and annotations.get(names.FINDINGS_ANNOTATION)
            ):
                # Other writers have filled the Node's annotations. The findings are left out, so that the
                # rest of the patch can still be written.
                annotations[names.FINDINGS_ANNOTATION] = None
                await self._patch(node, subresource, patch, kind)
                return
            if error.status in (404, 409) or (error.status == 422 and "metadata.uid" in str(error)):
                raise Outdated from error
            if error.may_have_applied:
                self._exposed_version = patch["metadata"].get("resourceVersion", self._exposed_version)
            raise
        self.written_at = time.time()
        current = self._current()
        # Warnings get no Event while a new node waits for its CNI. A warning that outlasts the wait is
        # published again afterwards, and gets its Event then.
        is_waiting = current and current[1].judgement.awaits_kubelet
        if names.FINDINGS_ANNOTATION in patch["metadata"].get("annotations", ()) and not is_waiting:
            for note in node_status.new_warnings(node, written):
                self._context.events.record_warning(node, note)
