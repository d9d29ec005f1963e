"""From the probes' outcomes to every condition."""

from collections import defaultdict

from msgspec import Struct, field
from msgspec.structs import replace

from netready import names
from netready.config.settings import Settings
from netready.model import Findings, Json, Outcome, Status, Verdict
from netready.names import POD_NETWORK_READY, Condition
from netready.policy.damping import Now, Track, advance, settle
from netready.policy.node import keys_of, our_conditions, taints_of
from netready.policy.taint_table import fault_taints
from netready.util.timetext import parse_timestamp

_ORDER = {
    name: index for index, name in enumerate([POD_NETWORK_READY, *Condition, *names.FAMILY_READY.values()])
}
_READY = Verdict("True", "PodNetworkReady", "a new pod would get a working network")


class Judgement(Struct, frozen=True):
    """The state of every condition, by name."""

    tracks: dict[str, Track] = field(default_factory=dict)
    # Whether the next verdicts are the first on this Node, or since it booted.
    first: bool = True
    # Since when nothing but Unknown has kept the node from being ready.
    only_unknown_since: float | None = None

    def status(self, condition: str) -> Status | None:
        return self.tracks[condition].status if condition in self.tracks else None

    def fails(self, *conditions: str) -> bool:
        """Whether one is False and a probe still fails, as opposed to False only until its damping ends."""
        return any(self.status(name) == "False" and self.tracks[name].failing_since for name in conditions)

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {name: track.verdict for name, track in self.tracks.items() if track.verdict}

    @property
    def ready(self) -> bool | None:
        return {"True": True, "False": False}.get(self.status(POD_NETWORK_READY) or "")

    @property
    def due(self) -> float | None:
        return min((track.due for track in self.tracks.values() if track.due is not None), default=None)


def resume(node: Json, boot_id: str, settings: Settings, now: Now) -> Judgement:
    """A restart is no evidence, so carry on from what the Node says. A reboot makes all of that void."""
    if (node["metadata"].get("annotations") or {}).get(names.BOOT_ID_ANNOTATION, boot_id) != boot_id:
        return Judgement()
    tracks = {
        name: Track(
            Verdict(one["status"], one.get("reason", ""), one.get("message", "")),
            changed_at=parse_timestamp(one.get("lastTransitionTime")) or now.wall,
        )
        for name, one in our_conditions(node).items()
        if one.get("status") in ("True", "False", "Unknown")
    }
    first = not tracks
    present = keys_of(taints_of(node))
    for taint in fault_taints(settings).values():
        known = {str(name): tracks.get(name, Track()) for name in taint.conditions}
        # A taint is written before its conditions. If the agent was killed in between, they still say
        # True. Treat the next verdict as the first, so that the old True does not lift the taint.
        if taint.key in present and all(track.status in ("True", None) for track in known.values()):
            tracks |= {name: replace(track, first=True) for name, track in known.items()}
    return Judgement(tracks, first)


def judge(before: Judgement, findings: Findings, settings: Settings, now: Now) -> Judgement:
    grouped = _by_condition(findings, settings)
    tracks = {}
    for name in sorted({*grouped, *before.tracks}, key=lambda name: (_ORDER.get(name, len(_ORDER)), name)):
        old = before.tracks.get(name) or Track(first=before.first)
        # A core condition that has lost its probes is damped like a recovery. Any other goes at once.
        if name in grouped or name in set(Condition):
            tracks[str(name)] = advance(old, grouped[name], settings.timing, now)
    core = [tracks[name] for name in Condition if name in tracks]
    overall = settle(before.tracks.get(POD_NETWORK_READY, Track()), _overall(core), now)
    only_unknown_since = None
    if overall.status == "Unknown" and not any(track.failing_since for track in core):
        only_unknown_since = now.steady if before.only_unknown_since is None else before.only_unknown_since
    return Judgement({POD_NETWORK_READY: replace(overall, falls=())} | tracks, False, only_unknown_since)


def _by_condition(findings: Findings, settings: Settings) -> defaultdict[str, list[Outcome]]:
    wanted = settings.cluster.required_families
    required = [family for family in findings.families if wanted == "auto" or f"IPv{family}" in wanted]
    core = set(Condition)
    grouped: defaultdict[str, list[Outcome]] = defaultdict(list)
    for outcome in findings.outcomes:
        # A node that has none of the required families is judged on those that it has.
        if outcome.condition not in core or not required or outcome.family in (None, *required):
            grouped[outcome.condition].append(outcome)
        if outcome.condition in core and len(findings.families) > 1:
            for family in (outcome.family,) if outcome.family else findings.families:
                grouped[names.FAMILY_READY[family]].append(outcome)
    return grouped


def _overall(core: list[Track]) -> Verdict:
    """PodNetworkReady repeats the first condition that is not True, as that is the likeliest cause."""
    for status in ("False", "Unknown"):
        for track in core:
            if track.verdict and track.verdict.status == status:
                return track.verdict
    return _READY
