"""Runs the cases of one file."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from netready import names
from netready.cases import build, comparing, judging
from netready.cases.comparing import Difference
from netready.cases.document import Case, Cases
from netready.cases.judging import Seen
from netready.cases.layers import Layers
from netready.engine.catalog import DropIn, assemble
from netready.profiles.document import Probe
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import printable


@dataclass(frozen=True)
class Tested:
    """A case that has run. It has passed if it has no difference."""

    file: str
    name: str
    line: int
    # Each with the line of its expectation.
    differences: tuple[tuple[int, Difference], ...]
    seen: Seen
    seconds: float


class Suite:
    """Making one raises UserError for all that is wrong with the file's nodes."""

    def __init__(self, path: str) -> None:
        self._path = path
        data = yamlfile.read(path)
        document = yamlfile.load(data, Cases, path)
        self._lines = yamlfile.Lines(data)
        common = Layers()
        with self._under("given"):
            common.add(document.given)
        self._cases: list[tuple[Case, Layers]] = []
        for index, case in enumerate(document.cases):
            said = common.copy()
            with self._under(f"cases[{index}].without"):
                said.remove(case.without)
            with self._under(f"cases[{index}].given"):
                said.add(case.given)
            self._cases.append((case, said))

    def run(self, owner: str, drop_ins: Sequence[DropIn]) -> Iterator[Tested]:
        """`owner` is the profile whose probes the cases name without a prefix."""
        profiles = assemble(drop_ins).profiles.values()
        probes = {name for one in profiles for name in _names_of(one.name, one.probes)}
        earlier: dict[str | None, Seen] = {}
        for index, (case, said) in enumerate(self._cases):
            started = time.perf_counter()
            seen = earlier[case.name] = judging.look(
                build.node_of(said), said.settings, drop_ins, earlier.get(case.after), case.lasting
            )
            networks = said.settings.networks
            known = probes.union(
                (one.name for one in seen.findings.outcomes),
                *(_names_of(f"network.{one.name}", one.probes) for one in networks),
            )
            conditions = [names.POD_NETWORK_READY, *names.Condition, *(one.key for one in networks)]
            with self._under(where := f"cases[{index}].expect"):
                comparing.check_names(case.expect, owner, sorted(known), conditions)
            found = comparing.differences(case.expect, seen, owner)
            located = tuple((self._lines.of(f"{where}.{one.key}"), one) for one in found)
            line = self._lines.of(f"cases[{index}]")
            yield Tested(self._path, case.name, line, located, seen, time.perf_counter() - started)

    @contextmanager
    def _under(self, key: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            message = printable(f"{self._path}: {key}.{error}")
            raise UserError(self._lines.added_to(message, self._path)) from None


def _names_of(owner: str, probes: Sequence[Probe]) -> Iterator[str]:
    for probe in probes:
        yield f"{owner}/{probe.name}"
        if probe.family == "each":
            yield f"{owner}/{probe.name}-ipv6"
