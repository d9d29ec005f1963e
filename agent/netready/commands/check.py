"""netready check"""

import os
from argparse import ArgumentParser, Namespace

import msgspec

from netready.commands.shared import inspection
from netready.commands.shared.inspection import here_or_stored, is_a_try, judged
from netready.commands.shared.output import show
from netready.host.facts import NOT_RECORDED
from netready.model import Json
from netready.replay import snapshot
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
    # A snapshot can be replayed on a machine that has no netlink.
    from netready.commands.shared.hints import gather

    return [msgspec.structs.asdict(hint) for hint in gather(seen)]


def _lacking(report: Json) -> list[Line]:
    """The report hides skipped probes, but these may be the very ones that were to be tried."""
    lacking = [one for one in report["probes"] if one["reason"] == NOT_RECORDED]
    lines = [Line(0, "Skipped  ", "unsure", f"{one['name']}: {one['message']}") for one in lacking]
    return terminal.safe([BLANK, *lines] if lines else [])
