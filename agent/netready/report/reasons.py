"""Looks reasons up by code, for the commands that see only a Node's conditions, and for docs/reasons.md."""

from functools import cache

from netready.engine.catalog import built_in
from netready.model import Reason
from netready.probes.registry import REASONS
from netready.report import node_summary

_DEFAULT_REMEDY = "The agent's own report has the evidence and the remedy: run `netready status` in its pod."


@cache
def table() -> dict[str, Reason]:
    of_the_fleet = vars(node_summary).values()
    declared = [*REASONS, *(value for value in of_the_fleet if isinstance(value, Reason))]
    # Some reasons are declared without a remedy, because the built-in profile that gives them has the text.
    in_profiles = {probe.reason: probe.remedy for profile in built_in().values() for probe in profile.probes}
    return {
        reason.code: reason.with_remedy(reason.remedy or in_profiles.get(reason.code) or "")
        for reason in sorted(declared, key=lambda reason: reason.code.lower())
    }


def remedy_for(code: str) -> str:
    return table()[code].remedy if code in table() else _DEFAULT_REMEDY
