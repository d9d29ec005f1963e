"""Implements the command `netready trial-pod`, with its flags."""

import os
import signal
import sys
from argparse import ArgumentParser, Namespace

import msgspec

from netready.commands.shared import flags
from netready.proof.pod.dependencies import kubernetes_service
from netready.proof.pod.trial import TrialPod, summary
from netready.util.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_address(parser, "--agent", "the node's agent's --trial-listen", required=True)
    parser.add_argument(
        "--port", type=flags.port_number, default=20263, help="the UDP port of every canary (default: 20263)"
    )
    flags.add_address(parser, "--service", "a TCP Service (default: the kubernetes Service)")
    parser.add_argument(
        "--result-file", default="/dev/termination-log", metavar="FILE", help="default: /dev/termination-log"
    )


def main(arguments: Namespace) -> int:
    if not (uid := os.environ.get("POD_UID")):
        raise UserError("set POD_UID to the pod's metadata.uid, by which the agent knows its trial pod")
    # The first process of a container ignores SIGTERM unless it installs a handler.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    result = TrialPod(arguments.agent, uid, arguments.port, arguments.service or kubernetes_service()).run()
    print(summary(result))
    with open(arguments.result_file, "wb") as file:
        file.write(msgspec.json.encode(result))
    # The exit code is 0 even after a failed trial, because the kubelet would rerun a failed init container.
    return 0
