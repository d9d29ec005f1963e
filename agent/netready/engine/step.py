"""Turns probes into steps, which are what the engine runs.

Steps come from profiles, from Python plugins, from secondary networks, and from the canary and the trial.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from netready import names
from netready.engine.labelled_steps import LONGEST_FAIL_AFTER, Confined
from netready.engine.matching import first_match
from netready.engine.overruling import overruled_by
from netready.model import Family, Origin, OverruledBy, Result
from netready.probes import registry
from netready.probes.context import Context
from netready.probes.scripts import EXEC_NOT_ALLOWED
from netready.profiles.document import Probe
from netready.profiles.values import each


@dataclass(frozen=True)
class Step:
    """A step is one probe, ready to run. A probe that is about address families has one step for each."""

    name: str
    # Other probes and the settings refer to a step by its stem, which is its name without "-ipv6".
    stem: str
    condition: str
    run: Callable[[], Result]
    family: Family | None = None
    requires: tuple[str, ...] = ()
    liveness: bool = False
    warn_only: bool = False
    vouches: bool = True
    overruled_by: OverruledBy = "nothing"
    # What an opaque step reads may be secret, so a snapshot holds the step's result and not its reads.
    opaque: bool = False
    # A placeholder stands in for the probes of a Python plugin that has not loaded.
    placeholder: bool = False
    fail_after: float | None = None
    origin: Origin | None = None
    # A step from a labelled ConfigMap may not keep a node gated once a trial pod has worked there.
    labelled: bool = False


def steps_of(
    context: Context,
    owner: str,
    probe: Probe,
    untrusted: str = "",
    condition: str = "",
    origin: Origin | None = None,
) -> Iterator[Step]:
    stem, kind = f"{owner}/{probe.name}", registry.kind_of(probe)
    labelled = isinstance(context, Confined)
    fail_after = None if probe.fail_after is None else float(probe.fail_after)
    if labelled and fail_after:
        fail_after = min(fail_after, LONGEST_FAIL_AFTER)
    families: Sequence[Family | None] = (None,)
    if probe.family:
        families = [family for family in context.cni.families if probe.family in ("each", f"IPv{family}")]
    for family in families:
        own = replace(context, probe=probe, family=family or context.family)
        when = first_match(own, probe.when) if probe.when else own
        if not when:
            continue
        # If `unless` cannot be read, leave the probe out: a missed fault does less harm than a false one.
        unless = first_match(replace(own, undecided=None), probe.unless, in_doubt=True)
        if unless and not unless.undecided:
            continue
        own = replace(own, undecided=(unless or when).undecided)
        refused = kind.runs_program and untrusted
        yield Step(
            name=stem + ("-ipv6" if family == 6 and probe.family == "each" else ""),
            stem=stem,
            condition=condition or f"{names.PREFIX}{probe.condition}",
            run=partial(_exec_refused, untrusted) if refused else partial(registry.run, own, probe),
            family=family,
            requires=tuple(name if "/" in name else f"{owner}/{name}" for name in each(probe.requires)),
            liveness=kind.liveness if probe.liveness is None else probe.liveness,
            warn_only=probe.severity == "warn",
            vouches=probe.vouches,
            # A trial pod joins no secondary network, so its success says nothing about such a network.
            overruled_by="nothing" if condition else overruled_by(probe, labelled),
            opaque=kind.slow,
            fail_after=fail_after,
            origin=origin,
            labelled=labelled,
        )


def _exec_refused(place: str) -> Result:
    return EXEC_NOT_ALLOWED.unknown(f"an exec probe from {place} was not run")
