"""netready check"""

import sys
from argparse import Namespace

from netready import report, yamlfile
from netready.cli.inspection import inspect, judged
from netready.cli.output import show_report
from netready.model import UserError
from netready.snapshot import file

EXIT_CODES = {True: 0, False: 1, None: 3}


def main(arguments: Namespace) -> int:
    seen = _replay(arguments) if arguments.snapshot else inspect(arguments)
    judgement = judged(seen)
    show_report(report.build(seen.node_name, seen.findings, judgement), arguments.output, arguments.verbose)
    return EXIT_CODES[judgement.ready]


def _replay(arguments: Namespace) -> file.Inspection:
    if arguments.config or arguments.probe_dir:
        raise UserError(
            "--from uses the config and the profiles in the snapshot; leave out --config and --probe-dir"
        )
    path = "/dev/stdin" if arguments.snapshot == "-" else arguments.snapshot
    seen, was_ready = file.replay(yamlfile.read(path, file.MAX_BYTES), arguments.snapshot)
    if judged(seen).ready != was_ready:
        print("netready: the agent that took this snapshot gave another verdict", file=sys.stderr)
    return seen
