"""Decides which failures a trial pod may overrule, and turns an overruled failure into a warning."""

from collections.abc import Iterable
from functools import cache
from typing import get_args

from msgspec.structs import replace

from netready.engine.catalog import built_in
from netready.model import Grade, OverruledBy, Result, has_digest
from netready.profiles.document import ConditionName, ProbeSpec
from netready.proof.reports import Overruled

# This maps a condition to what a trial pod must achieve to overrule a built-in probe that has no
# `overruledBy`: get an address ("sandbox"), also reach its node and peers ("pod"), or reach them with
# full-size packets from its own address ("peers"). A vendor's probe is overruled only if it sets
# `overruledBy`, or comes from a labelled ConfigMap.
_BY_CONDITION: dict[ConditionName | None, OverruledBy] = {
    "HostNetworkReady": "nothing",
    "CNIConfigReady": "sandbox",
    "CNIPluginReady": "pod",
    "IPAMReady": "sandbox",
    "InterfacesReady": "peers",
    "RoutesReady": "peers",
    "KernelReady": "peers",
}


@cache
def _built_in_ids() -> frozenset[int]:
    return frozenset(id(probe) for profile in built_in().values() for probe in profile.probes)


def overruled_by(probe: ProbeSpec, labelled: bool = False) -> OverruledBy:
    if labelled:
        # A labelled ConfigMap's probe may not have `overruledBy: peers`, because on a node without peers no
        # trial could ever overrule it.
        return "sandbox" if probe.overruled_by == "sandbox" else "pod"
    # A pod can work without the plugins in cni.requirePlugins, so a working trial pod says nothing of them.
    if getattr(probe, "builtin", None) == "required-plugins":
        return "nothing"
    return probe.overruled_by or (
        _BY_CONDITION[probe.condition] if id(probe) in _built_in_ids() else "nothing"
    )


def covers(achieved: OverruledBy, needed: OverruledBy) -> bool:
    order = get_args(OverruledBy)
    return needed != "nothing" and order.index(needed) <= order.index(achieved)


def applied(probe: str, result: Result, overruled: Iterable[Overruled]) -> Result:
    """Turns a failure into a warning if a trial pod has overruled that very finding."""
    for entry in overruled:
        if result.grade is Grade.FAIL and entry.probe == probe and has_digest(result, entry.finding):
            return replace(
                result,
                grade=Grade.WARN,
                message=f"overruled by a trial pod at {entry.time}: {result.message}",
                evidence=result.evidence | {"overruledAt": entry.time},
                overruled_at=entry.time,
                unconfirmed=False,
            )
    return result
