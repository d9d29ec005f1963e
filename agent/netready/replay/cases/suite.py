"""Runs the cases of one file, and compares what the agent finds with what each case expects."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from netready import names
from netready.engine.catalog import DropIn, assemble
from netready.profiles.document import Probe
from netready.replay.cases import build, comparing, layers, source
from netready.replay.cases.comparing import Difference
from netready.replay.cases.document import Cases
from netready.replay.cases.source import Seen
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import printable


@dataclass(frozen=True)
class Tested:
    """A case that has run. It has passed if it has no difference."""

    file: str
    name: str
    line: int
    # Each difference comes with the line number of the expectation that it breaks.
    differences: tuple[tuple[int, Difference], ...]
    seen: Seen
    seconds: float


def run(path: str, owner: str, drop_ins: Sequence[DropIn]) -> list[Tested]:
    """`owner` is the profile whose probes the cases name without a prefix."""
    data = yamlfile.read(path)
    content = yamlfile.parse(data, path)
    lines = yamlfile.Lines(data)
    try:
        if isinstance(content, dict) and content.get("kind") == "Profile":
            raise UserError(
                printable(f"{path}: kind: this is a profile; name the profile first, then its cases")
            )
        return list(_run(yamlfile.convert(content, Cases, path), path, lines, owner, drop_ins))
    except UserError as error:
        raise UserError(lines.added_to(str(error), path)) from None


def _run(
    document: Cases, path: str, lines: yamlfile.Lines, owner: str, drop_ins: Sequence[DropIn]
) -> Iterator[Tested]:
    profiles = assemble(drop_ins).profiles.values()
    probes = {name for profile in profiles for name in _names_of(profile.name, profile.probes)}
    earlier: dict[str | None, Seen] = {}
    for index, said in enumerate(layers.of_each_case(document, path)):
        case, where, started = document.cases[index], f"cases[{index}]", time.perf_counter()
        seen = earlier[case.name] = source.look(
            build.node_of(said), said.settings, drop_ins, earlier.get(case.after), case.lasting
        )
        networks = said.settings.networks
        known = probes.union(
            (outcome.name for outcome in seen.findings.outcomes),
            *(_names_of(f"network.{network.name}", network.probes) for network in networks),
        )
        conditions = [names.POD_NETWORK_READY, *names.Condition, *(network.key for network in networks)]
        with layers.under(path, f"{where}.expect"):
            comparing.check_names(case.expect, owner, sorted(known), conditions)
        found = comparing.differences(case.expect, seen, owner)
        located = tuple((lines.of(f"{where}.expect.{difference.key}"), difference) for difference in found)
        yield Tested(path, case.name, lines.of(where), located, seen, time.perf_counter() - started)


def _names_of(owner: str, probes: Sequence[Probe]) -> Iterator[str]:
    for probe in probes:
        yield f"{owner}/{probe.name}"
        if probe.family == "each":
            yield f"{owner}/{probe.name}-ipv6"
