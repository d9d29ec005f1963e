"""netready check"""

import time
from argparse import Namespace

from netready import report
from netready.cli.inspection import inspect
from netready.cli.output import show_report
from netready.policy.conditions import Judgement, judge
from netready.policy.damping import Now

EXIT_CODES = {True: 0, False: 1, None: 3}


def main(arguments: Namespace) -> int:
    seen = inspect(arguments)
    judgement = judge(Judgement(), seen.findings, seen.settings, Now(0, time.time()))
    show_report(report.build(seen.node_name, seen.findings, judgement), arguments.output, arguments.verbose)
    return EXIT_CODES[judgement.ready]
