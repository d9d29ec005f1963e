"""Implements the command `netready controller`, with its flags."""

import asyncio
import secrets
import socket
from argparse import ArgumentParser, Namespace

from netready.commands.shared import flags
from netready.names import DEFAULT_CONTROLLER_LISTEN, STARTUP_TAINT
from netready.util import logs


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_own_kubeconfig(parser)
    parser.add_argument("--config", type=flags.not_empty, metavar="FILE", help="the agents' settings")
    parser.add_argument(
        "--startup-key",
        metavar="KEY",
        default=STARTUP_TAINT,
        help=f"the taint for a node that is not Ready: {STARTUP_TAINT} (the default) or one of "
        "taints.startupKeys; with any other value, none is added",
    )
    flags.add_address(
        parser, "--listen", f"default: {DEFAULT_CONTROLLER_LISTEN}", default=DEFAULT_CONTROLLER_LISTEN
    )
    parser.add_argument(
        "--rescue-stuck-pods",
        action="store_true",
        help="evict the pods of a gated node that never got a network",
    )
    parser.add_argument(
        "--rescue-running-pods", action="store_true", help="evict the running pods of a node that is cut off"
    )
    parser.add_argument(
        "--rescue-after",
        type=flags.duration,
        default="30s",
        metavar="TIME",
        help="how long such a node must have been gated first (default: 30s)",
    )
    parser.add_argument(
        "--survive-bad-config", action="store_true", help="with a bad config, stand by instead of exiting"
    )
    flags.add_log_format(parser)
    flags.add_log_level(parser)


def main(arguments: Namespace) -> int:
    # These imports are late, because shell completion and the manual import this module only for its flags.
    from netready.commands.shared.credentials import own_credentials
    from netready.controller import loop
    from netready.controller.fleet import RescueOptions
    from netready.engine.formats import parse_settings
    from netready.profiles.reloading import ConfigFile

    logs.configure(arguments.log_format, arguments.log_level)
    config = ConfigFile(arguments.config, None, arguments.survive_bad_config, parse_settings)
    credentials = own_credentials(arguments)
    # The host's name is not enough, because a replica and its successor may run on one node.
    identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
    rescue = RescueOptions(arguments.rescue_stuck_pods, arguments.rescue_running_pods, arguments.rescue_after)
    options = loop.ControllerOptions(identity, arguments.listen, arguments.startup_key, rescue)
    return asyncio.run(loop.run(options, config, credentials))
