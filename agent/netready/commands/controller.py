"""Implements the command `netready controller`, with its flags."""

import asyncio
import secrets
import socket
from argparse import SUPPRESS, ArgumentParser, Namespace

from netready.commands.shared import flags
from netready.names import DEFAULT_CONTROLLER_LISTEN
from netready.util import logs
from netready.util.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--kubeconfig",
        metavar="FILE",
        default=SUPPRESS,
        help="credentials (default: the pod's service account)",
    )
    parser.add_argument("--config", type=flags.not_empty, metavar="FILE", help="the agents' settings")
    flags.add_address(
        parser, "--listen", f"default: {DEFAULT_CONTROLLER_LISTEN}", default=DEFAULT_CONTROLLER_LISTEN
    )
    flags.add_log_format(parser)
    flags.add_log_level(parser)


def main(arguments: Namespace) -> int:
    # Other commands import this module for its flags alone.
    from netready.controller import loop
    from netready.engine.formats import parse_settings
    from netready.kube.credentials import InCluster, Kubeconfig
    from netready.profiles.reloading import ConfigFile

    logs.configure(arguments.log_format, arguments.log_level)
    config = ConfigFile(arguments.config, None, False, parse_settings)
    if not arguments.kubeconfig and not InCluster.available():
        raise UserError("not in a pod with a service account: give --kubeconfig")
    overrides = flags.overrides_on_a_node(arguments)
    credentials = (
        Kubeconfig(arguments.kubeconfig, arguments.context, overrides)
        if arguments.kubeconfig
        else InCluster()
    )
    # The host's name is not enough, because a replica and its successor may run on one node.
    identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
    return asyncio.run(loop.run(loop.ControllerOptions(identity, arguments.listen), config, credentials))
