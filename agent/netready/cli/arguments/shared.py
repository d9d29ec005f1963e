"""Flags that several commands take."""

import argparse
import os
from collections.abc import Callable
from functools import partial

from netready.cli.arguments.values import (
    api_url,
    directory,
    host_and_port,
    object_name,
)
from netready.names import DEFAULT_LISTEN

# Declares a command, from its name, its summary and any of the functions below.
Declare = Callable[..., argparse.ArgumentParser]


def on_a_node(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--node-name",
        type=object_name,
        default=os.environ.get("NODE_NAME") or None,
        metavar="NAME",
        help="this machine's Node (default: $NODE_NAME)",
    )
    add(
        "--kubeconfig",
        metavar="FILE",
        default=argparse.SUPPRESS,
        help="credentials (default: the pod's service account)",
    )
    add("--config", metavar="FILE", help="the agent's settings")
    add(
        "--probe-dir",
        type=directory,
        action="append",
        default=[],
        metavar="DIR",
        help="drop-in profiles; may be repeated",
    )
    add("--host-root", default="/", metavar="DIR", help="where the host's files are (default: /)")


def kubectl_flags(command: argparse.ArgumentParser, default: object = argparse.SUPPRESS) -> None:
    """As with kubectl, they may stand before the command or after it."""
    add = partial(command.add_argument, default=default)
    add(
        "--kubeconfig",
        metavar="FILE",
        help="default: $KUBECONFIG, ~/.kube/config, then the pod's service account",
    )
    add("--context", metavar="NAME", help="the kubeconfig's context")
    add("-n", "--namespace", type=object_name, metavar="NAME", help="default: the context's")


def on_a_cluster(command: argparse.ArgumentParser) -> None:
    kubectl_flags(command)
    command.add_argument(
        "--api-server", type=api_url, metavar="URL", help="an address to try before the usual one"
    )
    command.add_argument(
        "--config", metavar="FILE", help="the agents' settings (default: from their ConfigMap)"
    )


def asks_the_agent(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--listen",
        type=host_and_port,
        default=DEFAULT_LISTEN,
        metavar="HOST:PORT",
        help=f"the running agent's (default: {DEFAULT_LISTEN})",
    )


def prints_a_report(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-o", "--output", type=str.lower, choices=("text", "json"), default="text", help="default: text"
    )


def lists_probes(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-v", "--verbose", action="store_true", help="show the probes that pass or are skipped too"
    )
