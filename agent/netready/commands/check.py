"""netready check"""

import contextlib
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable

import msgspec

from netready.cni.setup import read_setup
from netready.commands.shared import inspection
from netready.commands.shared.inspection import here_or_stored, is_a_try, judged
from netready.commands.shared.output import show
from netready.host import reads
from netready.host.cache import ReadCache
from netready.host.facts import NOT_RECORDED, Failure
from netready.host.files import Files
from netready.host.view import AgentHost
from netready.model import Json
from netready.probes.hints import firewall, flows, ipsec, tc
from netready.probes.hints.flows import Hint
from netready.replay import snapshot
from netready.replay.snapshot import Inspection
from netready.report import document, terminal
from netready.report.terminal import BLANK, Line

DESCRIPTION = (
    "Without credentials it skips what needs a cluster. With them, it asks the node's agent what the "
    "canary and the trials have seen. As root on the node it also gives hints, which name a firewall rule, "
    "tc filter or IPsec policy that drops pod traffic. A hint never changes the verdict, and its absence "
    "proves nothing. The JSON has them under `hints`: kind, message, rule and remedy."
)

EXIT_CODES = {True: 0, False: 1, None: 3}


def add_arguments(parser: ArgumentParser) -> None:
    inspection.add_arguments(parser)


def main(arguments: Namespace) -> int:
    seen = here_or_stored(arguments)
    judgement = judged(seen)
    report = document.build(seen.node_name, seen.findings, judgement)
    report["hints"] = [] if arguments.snapshot or os.geteuid() else _hints(seen)
    lacking = _lacking(report) if is_a_try(arguments) else []
    show(report, terminal.lines(report, arguments.verbose) + lacking, arguments.output)
    return EXIT_CODES[judgement.ready]


def _hints(seen: snapshot.Inspection) -> list[Json]:
    return [msgspec.structs.asdict(hint) for hint in gather(seen)]


def _lacking(report: Json) -> list[Line]:
    """The report hides skipped probes, but these may be the very ones that were to be tried."""
    lacking = [one for one in report["probes"] if one["reason"] == NOT_RECORDED]
    lines = [Line(0, "Skipped  ", "unsure", f"{one['name']}: {one['message']}") for one in lacking]
    return terminal.safe([BLANK, *lines] if lines else [])


# MERGED: Gathers the hints for a node that has just been inspected.


_WITH_BPF = {"cilium", "calico-ebpf"}


def gather(seen: Inspection) -> list[Hint]:
    """Whatever goes wrong here costs a hint, never the report."""
    found: dict[str, Hint] = {}
    with contextlib.suppress(Exception):
        for source in _sources(seen):
            with contextlib.suppress(Exception):
                for hint in source():
                    found.setdefault(hint.rule, hint)
    return list(found.values())


def _sources(seen: Inspection) -> list[Callable[[], Iterable[Hint]]]:
    # The import is here because `check --from` also runs on machines that have no netlink.
    from netready.host.live import LiveSource

    # Files are not read again, as one may hang.
    recorded = ReadCache(None, recorded=lambda key: seen.reads.get(key, Failure(NOT_RECORDED, "")))
    with contextlib.closing(LiveSource(Files(""), Files(""))) as kernel:
        live = ReadCache(kernel)
        for key, value in seen.reads.items():
            if reads.of(key).given:
                recorded.put(key, value)
                live.put(key, value)
        cni = read_setup(AgentHost(recorded), seen.settings)
        host = AgentHost(live)
        needed = list(flows.needed(host, cni))
        links = [link for one in needed if one.leaves_by and (link := host.link(one.leaves_by))]
    pod_links = {link.name for link in links if link.kind in ("vxlan", "ipip") or link.name == cni.bridge}
    uses_bpf = not _WITH_BPF.isdisjoint(seen.findings.cni.profiles)
    if not needed:
        return []
    return [
        lambda: firewall.hints(needed),
        lambda: tc.hints(needed, pod_links, uses_bpf),
        lambda: ipsec.hints(needed),
    ]
