"""Takes up the state that the last agent left on the Node.

A restart is no evidence, so the conditions carry on from what the Node says. A reboot makes them void.
Either way a taint stays until the probes that caused it have passed. After an expiry only the soft taint
is left, so a hard taint returns only once a probe is seen to fail.
"""

from msgspec.structs import replace

from netready import names
from netready.model import PENDING, Json, Verdict
from netready.policy import budget
from netready.policy.conditions import Judgement, joining_phase, turned_ready
from netready.policy.damping import ANY_PROBE, Fault, Now, Suspicion, Track
from netready.policy.node import causes_on, our_conditions, ours_in, was_ready
from netready.policy.notes import resume_notes
from netready.policy.taints import fault_taints, is_steered, startup_keys_on
from netready.profiles.settings import Settings
from netready.util.timetext import parse_timestamp

_BACK = Verdict("Unknown", PENDING, "the agent is back, and has no verdict yet")


def resume(node: Json, boot_id: str, settings: Settings, now: Now) -> Judgement:
    readiness = budget.Readiness.of(node)
    published = {
        name: Track(
            Verdict(
                condition["status"],
                condition.get("reason", ""),
                readiness.message if name == names.POD_NETWORK_READY else condition.get("message", ""),
            ),
            changed_at=parse_timestamp(condition.get("lastTransitionTime")) or now.wall,
        )
        for name, condition in our_conditions(node).items()
        if condition.get("status") in ("True", "False", "Unknown")
    }
    rebooted = ours_in(node, "annotations").get(names.BOOT_ID_ANNOTATION, boot_id) != boot_id
    first = rebooted or not published
    tracks = {} if rebooted else dict(published)
    faults = _faults(node, published)
    for name, track in tracks.items():
        if track.verdict and track.verdict.reason == names.SILENT_REASON:
            # The controller expired this condition while the agent was down. A fault from before that has
            # already lasted, so it counts at once if it is still there. Any other failure is damped as usual.
            tracks[name] = replace(track, verdict=_BACK, first=name in faults)
    for taint in fault_taints(settings).values():
        if not taint.is_on(node):
            continue
        statuses = {str(name): published.get(name, Track()).status for name in taint.conditions}
        blamed = [name for name in statuses if name in faults]
        if not blamed and not causes_on(node):
            # With no record of the taint's cause, the Unknown conditions are blamed, or else all of the
            # taint's conditions.
            blamed = [name for name in statuses if statuses[name] == "Unknown"] or list(statuses)
        for name in blamed:
            faults.setdefault(name, {ANY_PROBE: Fault()})
            # A taint is written before its conditions. If the agent was killed in between, the conditions
            # still say True, and the next verdict must not be damped against that stale status.
            unwritten = set(statuses.values()) <= {"True", None}
            tracks[name] = replace(tracks.get(name, Track()), at_fault=True, first=first or unwritten)
    for name, found in faults.items():
        tracks[name] = replace(tracks.get(name, Track(first=first)), faults=found)
    unopened = bool(startup_keys_on(node, settings)) and not was_ready(node)
    suspicion = Suspicion(active=is_steered(node, settings))
    notes = resume_notes(node, now.steady) if rebooted else resume_notes(node)
    resumed = Judgement(tracks, first, suspicion=suspicion, unopened=unopened, notes=notes)
    if was_ready(node) or not (phase := joining_phase(node, settings.timing, now)):
        return resumed
    is_convicted = (
        budget.uses_budget(node, settings)
        or readiness.held_back
        or any(taint.is_on(node) for taint in fault_taints(settings).values())
    )
    if phase.ready_at is None:
        # A fault's taint shows that the node has been Ready before. It is not treated as a new node, which
        # would lose the taint without a repair.
        return resumed if is_convicted or suspicion.active else replace(resumed, joining=phase)
    return replace(
        resumed if is_convicted else turned_ready(resumed, phase), suspicion=suspicion, joining=phase
    )


def _faults(node: Json, published: dict[str, Track]) -> dict[str, dict[str, Fault]]:
    """Returns the open faults that the Node records, by condition and then by probe."""
    faults: dict[str, dict[str, Fault]] = {}
    for cause in causes_on(node):
        faults.setdefault(cause.condition, {})[cause.probe] = Fault(
            cause.reason, cause.message, confirmed=cause.confirmed
        )
    for name, track in published.items():
        if track.status == "False" and name != names.POD_NETWORK_READY:
            faults.setdefault(name, {ANY_PROBE: Fault()})
    return faults
