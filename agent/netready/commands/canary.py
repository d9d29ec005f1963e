"""Implements the command `netready canary`, with its flags."""

import logging
import os
import signal
import sys
from argparse import ArgumentParser, Namespace

from netready.commands.shared import flags
from netready.proof.pod.orders import AGENT_PORT, PEER_PORT
from netready.proof.pod.server import PodServer
from netready.util import logs
from netready.util.errors import UserError

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=flags.port_number,
        default=PEER_PORT,
        help=f"where other nodes' pods reach this one, by TCP and UDP (default: {PEER_PORT})",
    )
    parser.add_argument(
        "--agent-port",
        type=flags.port_number,
        default=AGENT_PORT,
        metavar="PORT",
        help=f"where the node's agent reaches this pod, by TCP (default: {AGENT_PORT})",
    )
    flags.add_log_format(parser)


def main(arguments: Namespace) -> int:
    logs.configure(arguments.log_format, "info")
    if not (uid := os.environ.get("POD_UID")):
        raise UserError("set POD_UID to the pod's metadata.uid, by which the pod knows its agent")
    # With the kubelet's resolv.conf, the resolver waits 5 s for each query and tries twice. A DNS check must
    # fail sooner than that.
    os.environ["RES_OPTIONS"] = "timeout:1 attempts:1"
    # The first process of a container ignores SIGTERM unless it installs a handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        server = PodServer(uid, arguments.port, arguments.agent_port)
    except OSError as error:
        raise UserError(
            f"cannot listen on ports {arguments.port} and {arguments.agent_port}: {error}"
        ) from error
    log.info("answering peers on port %d, and the agent on port %d", arguments.port, arguments.agent_port)
    server.run()
    return 0
