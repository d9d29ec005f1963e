"""netready snapshot"""

from argparse import Namespace

from netready.cli.inspection import inspect, judged
from netready.snapshot import file


def main(arguments: Namespace) -> int:
    seen = inspect(arguments)
    print(file.write(seen, judged(seen).ready))
    return 0
