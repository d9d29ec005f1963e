"""netready check"""

import sys
from argparse import Namespace

from netready.cli.common.inspection import inspect, judged
from netready.cli.common.output import show_report
from netready.engine import snapshot
from netready.report import document
from netready.util import yamlfile
from netready.util.errors import UserError

EXIT_CODES = {True: 0, False: 1, None: 3}


def main(arguments: Namespace) -> int:
    seen = _replay(arguments) if arguments.snapshot else inspect(arguments)
    judgement = judged(seen)
    show_report(document.build(seen.node_name, seen.findings, judgement), arguments.output, arguments.verbose)
    return EXIT_CODES[judgement.ready]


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
