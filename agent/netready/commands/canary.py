"""Implements the command `netready canary`, with its flags."""

import os
import signal
import sys
from argparse import ArgumentParser, Namespace

from netready.commands.shared import flags
from netready.proof.pod.canary import Canary
from netready.proof.pod.survey import CanaryOptions
from netready.util import logs
from netready.util.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_address(parser, "--agent", "the node's agent's --canary-listen", required=True)
    parser.add_argument(
        "--port", type=int, default=20263, help="the UDP port of every canary (default: 20263)"
    )
    parser.add_argument(
        "--interval", type=flags.duration, default="5s", metavar="TIME", help="between rounds (default: 5s)"
    )
    flags.add_address(parser, "--service", "a TCP Service (default: the kubernetes Service)")
    flags.add_address(parser, "--external", "a TCP server outside the cluster that pods must reach")
    parser.add_argument(
        "--dns-name",
        default="kubernetes.default.svc",
        metavar="NAME",
        help="default: kubernetes.default.svc; empty for none",
    )
    flags.add_log_format(parser)


def main(arguments: Namespace) -> int:
    logs.configure(arguments.log_format, "info")
    interval = arguments.interval
    if not 0.05 <= interval <= 600:
        raise UserError("--interval: must be between 50ms and 10m")
    if not (uid := os.environ.get("POD_UID")):
        raise UserError("set POD_UID to the pod's metadata.uid, by which the agent knows its canary")
    # The first process of a container ignores SIGTERM unless it installs a handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        canary = Canary(
            CanaryOptions(
                arguments.agent,
                uid,
                arguments.port,
                interval,
                arguments.service,
                arguments.dns_name,
                arguments.external,
            )
        )
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on UDP port {arguments.port}: {error}") from error
    canary.run()
    return 0
