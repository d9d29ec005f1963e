"""netready snapshot"""

from argparse import Namespace

from netready.cli.common.inspection import inspect, judged
from netready.engine import snapshot


def main(arguments: Namespace) -> int:
    seen = inspect(arguments)
    print(snapshot.write(seen, judged(seen).ready))
    return 0
