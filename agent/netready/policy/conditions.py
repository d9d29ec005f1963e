"""Turns the probes' outcomes into the state of every condition."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from netready import names
from netready.model import (
    NO_POD_YET,
    POD_ADD_FAILING,
    POD_SANDBOX_FAILING,
    Findings,
    Grade,
    Json,
    Outcome,
    Status,
    Verdict,
)
from netready.names import POD_NETWORK_READY, Condition
from netready.policy import notes
from netready.policy.damping import (
    ANY_PROBE,
    LIVENESS_FACTOR,
    Now,
    Suspicion,
    Track,
    advance,
    advance_suspicion,
    settle,
)
from netready.policy.node import Cause, is_not_ready, ready_changed_at
from netready.policy.notes import Notes
from netready.profiles.settings import Settings, Timing
from netready.util.text import listed, plural, printable
from netready.util.timetext import Duration

_ORDER = {
    name: index for index, name in enumerate([POD_NETWORK_READY, *Condition, *names.FAMILY_READY.values()])
}
_READY = Verdict("True", "PodNetworkReady", "a new pod would get a working network")


class Joining(Struct, frozen=True):
    """A new node, from its registration until its first healthy verdict, while an autoscaler watches it.

        waiting     The node has never been ready, and the kubelet says NotReady. Kubernetes keeps pods off,
                    so the conditions are published, but the node gets no taint, no slot and no Warning Event.
        settling    The node has just turned Ready. Earlier failures do not count. A new failure steers pods
                    away at once, and gates the node after the usual wait.

    In both phases, a recovery takes effect at once and leaves no record of flapping.
    """

    # `ready_at` is when the node turned Ready, on the monotonic clock. It is None while the node is NotReady.
    ready_at: float | None = None

    def is_past_daemon_start(self, timing: Timing, now: Now) -> bool:
        """Whether the node has been Ready for as long as the CNI's daemon may take to start."""
        return self.ready_at is not None and now.steady >= self.ready_at + timing.fail_after * LIVENESS_FACTOR


def joining_phase(node: Json, timing: Timing, now: Now) -> Joining | None:
    """Returns the phase of a Node that has never been ready, or None if that Node joined long ago."""
    if is_not_ready(node):
        return Joining()
    since = ready_changed_at(node)
    if since is None:
        return None
    settling = Joining(now.steady - max(0, now.wall - since))
    return None if settling.is_past_daemon_start(timing, now) else settling


class Judgement(Struct, frozen=True):
    """The state of every condition, by name."""

    tracks: dict[str, Track] = field(default_factory=dict)
    # The first verdicts on a Node, and the first after a reboot, take effect without damping.
    first: bool = True
    # The start-up taint times out if nothing but unknown results has kept the node from being ready, so the
    # start of that state is kept.
    only_unknown_since: float | None = None
    # A node is unfit while PodNetworkReady is not True, or while any probe fails or is unknown.
    unfit_since: float | None = None
    # No fault's taint is lifted until every probe has answered at least once since the agent started.
    answered: bool = False
    suspicion: Suspicion = Suspicion()
    # A node is unopened while it has its first start-up taint. It has never taken pods, so a recovery needs
    # no damping.
    unopened: bool = False
    # `add_failing` means that a pod got no network, and no trial has yet said whether the node is at fault.
    add_failing: bool = False
    notes: Notes = Notes()
    # A new node is joining until its first healthy verdict after the kubelet has turned Ready.
    joining: Joining | None = None

    @property
    def awaits_kubelet(self) -> bool:
        """Whether the node is new and still NotReady."""
        return self.joining is not None and self.joining.ready_at is None

    @property
    def is_new(self) -> bool:
        return self.unopened or self.joining is not None

    def status(self, condition: str) -> Status | None:
        return self.tracks[condition].status if condition in self.tracks else None

    def fails(self, *conditions: str) -> bool:
        """Whether one of the conditions is False because a probe fails now, and not just from damping."""
        return any(self.status(name) == "False" and self.tracks[name].failing for name in conditions)

    @property
    def fit(self) -> bool:
        """Whether the node is ready by what the probes say now, and not just by its damped conditions."""
        return self.answered and self.unfit_since is None

    def tracks_of(self, conditions: Iterable[str]) -> list[Track]:
        return [self.tracks[name] for name in conditions if name in self.tracks]

    @property
    def failing(self) -> bool:
        """Whether a probe of the pod network has a confirmed failure now, however briefly."""
        return any(track.failing for track in self.tracks_of(Condition))

    @property
    def suspect(self) -> bool:
        """Whether there is cause to add the soft taint now."""
        return self.add_failing or any(track.suspect for track in self.tracks_of(Condition))

    @property
    def causes(self) -> list[Cause]:
        return [
            Cause(probe, name, fault.reason, fault.message, fault.confirmed)
            for name, track in self.tracks.items()
            for probe, fault in track.faults.items()
            if probe != ANY_PROBE and name not in names.FAMILY_READY.values()
        ]

    @property
    def reruns(self) -> dict[str, float]:
        return {probe: after for track in self.tracks.values() for probe, after in track.reruns.items()}

    @property
    def verdicts(self) -> dict[str, Verdict]:
        verdicts = {name: track.verdict for name, track in self.tracks.items() if track.verdict}
        return {name: _with_warnings(name, verdict, self.notes) for name, verdict in verdicts.items()}

    @property
    def ready(self) -> bool | None:
        return {"True": True, "False": False}.get(self.status(POD_NETWORK_READY) or "")

    @property
    def due(self) -> float | None:
        times = [self.suspicion.ends_at, self.notes.due, *(track.due for track in self.tracks.values())]
        return min((time for time in times if time is not None), default=None)


def turned_ready(before: Judgement, joining: Joining) -> Judgement:
    """Forgets all that was found while the node was NotReady, except for the published verdicts."""
    assert joining.ready_at is not None
    return Judgement(
        {name: Track(old.verdict, old.changed_at, first=True) for name, old in before.tracks.items()},
        only_unknown_since=before.only_unknown_since,
        unopened=before.unopened,
        notes=Notes(booted_at=joining.ready_at),
        joining=joining,
    )


def judge(before: Judgement, findings: Findings, settings: Settings, now: Now) -> Judgement:
    grouped = _by_condition(findings, settings)
    timing = replace(settings.timing, recover_after=Duration(0)) if before.is_new else settings.timing
    settling = before.joining is not None and not before.awaits_kubelet
    tracks = {}
    for name in sorted({*grouped, *before.tracks}, key=lambda name: (_ORDER.get(name, len(_ORDER)), name)):
        old = before.tracks.get(name) or Track(first=before.first)
        # A condition of the pod network that has lost its probes is damped like a recovery. The condition of
        # a secondary network or an address family is dropped at once.
        if name in grouped or name in set(Condition):
            tracks[str(name)] = advance(old, grouped[name], findings, timing, now, settling)
    core = [tracks[name] for name in Condition if name in tracks]
    overall = settle(before.tracks.get(POD_NETWORK_READY, Track()), _overall(core), now)
    outcomes = [outcome for name in Condition for outcome in grouped[name]]
    has_faults = any(track.faults for track in core)
    add_failing = any(outcome.result.reason == POD_ADD_FAILING for outcome in outcomes)
    in_doubt = has_faults or add_failing or any(outcome.result.grade is Grade.UNKNOWN for outcome in outcomes)
    only_unknown = in_doubt and overall.status != "False" and not any(track.failing for track in core)
    only_unknown_since = _since(before.only_unknown_since, only_unknown, now)
    timed_out = only_unknown_since is not None and now.steady >= only_unknown_since + timing.startup_timeout
    unfit = in_doubt or overall.status != "True"
    answered = before.answered or not any(outcome.pending for outcome in outcomes)
    suspected = advance_suspicion(before.suspicion, has_faults or add_failing, timing, now)
    joining = before.joining
    has_recovered = answered and not suspected.active and overall.status != "False"
    # A secondary network may still lack its first verdict when the pod network is ready.
    is_decided = not unfit and not any(track.first for track in tracks.values())
    # A new node recovers without damping. That exemption must end even if a probe stays unknown for ever.
    if joining and settling and has_recovered and (is_decided or joining.is_past_daemon_start(timing, now)):
        joining = None
    if before.is_new:
        tracks = {name: replace(track, falls=()) for name, track in tracks.items()}
        suspected = replace(suspected, onsets=())
    return Judgement(
        tracks={POD_NETWORK_READY: replace(overall, falls=())} | tracks,
        first=False,
        only_unknown_since=only_unknown_since,
        unfit_since=_since(before.unfit_since, unfit, now),
        answered=answered,
        suspicion=suspected,
        unopened=before.unopened and unfit and not timed_out,
        add_failing=add_failing,
        notes=notes.advance(before.notes, findings, tracks, timing, before.first and not settling, now),
        joining=joining,
    )


def _with_warnings(name: str, verdict: Verdict, noted: Notes) -> Verdict:
    """Returns a True verdict with the warnings added to its message.

    PodNetworkReady lists the reasons of all warnings, and any other condition gives its own warnings in full.
    """
    found = [note for note in noted.warnings if name in (POD_NETWORK_READY, note.condition)]
    if verdict.status != "True" or not found:
        return verdict
    if name == POD_NETWORK_READY:
        reasons = listed(sorted({note.reason for note in found}))
        return replace(verdict, message=f"{_READY.message}; {plural('warning', len(found))}: {reasons}")
    said = sorted({f"warning ({note.reason}): {note.message}" for note in found})
    return replace(verdict, message=printable("; ".join(said)))


def _since(before: float | None, holds: bool, now: Now) -> float | None:
    if not holds:
        return None
    return now.steady if before is None else before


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
    """Returns the verdict of PodNetworkReady.

    It copies the first False condition, or else the first Unknown condition, as that is the likeliest cause.
    """
    unmet = [track.verdict for track in core if track.verdict and track.verdict.status != "True"]
    # A trial pod's reason comes last, because the pod shows only that something is wrong, and another probe
    # is more likely to say what.
    by_a_pod = (POD_SANDBOX_FAILING, NO_POD_YET)
    return min(
        unmet, key=lambda verdict: (verdict.status != "False", verdict.reason in by_a_pod), default=_READY
    )
