"""netready check"""

import os
import sys
from argparse import Namespace

import msgspec

from netready.cli.common.inspection import inspect, judged
from netready.cli.common.output import show_report
from netready.engine import snapshot
from netready.model import Json
from netready.report import document
from netready.util import yamlfile
from netready.util.errors import UserError

EXIT_CODES = {True: 0, False: 1, None: 3}


def main(arguments: Namespace) -> int:
    seen = _replay(arguments) if arguments.snapshot else inspect(arguments)
    judgement = judged(seen)
    report = document.build(seen.node_name, seen.findings, judgement)
    report["hints"] = [] if arguments.snapshot or os.geteuid() else _hints(seen)
    show_report(report, arguments.output, arguments.verbose)
    return EXIT_CODES[judgement.ready]


def _hints(seen: snapshot.Inspection) -> list[Json]:
    # A snapshot can be replayed on a machine that has no netlink.
    from netready.hints.gather import gather

    return [msgspec.structs.asdict(hint) for hint in gather(seen)]


def _replay(arguments: Namespace) -> snapshot.Inspection:
    if arguments.config or arguments.probe_dir:
        raise UserError(
            "--from uses the config and the profiles in the snapshot; leave out --config and --probe-dir"
        )
    path = "/dev/stdin" if arguments.snapshot == "-" else arguments.snapshot
    seen, was_ready = snapshot.replay(yamlfile.read(path, snapshot.MAX_BYTES), arguments.snapshot)
    if judged(seen).ready != was_ready:
        print("netready: the agent that took this snapshot gave another verdict", file=sys.stderr)
    return seen
