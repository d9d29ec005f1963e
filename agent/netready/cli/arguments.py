"""Every command's flags."""

import argparse
import os
import re
from collections.abc import Callable
from typing import NoReturn

from netready.names import DEFAULT_LISTEN
from netready.text import printable
from netready.version import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")


def host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535 or not host:
        raise argparse.ArgumentTypeError(f"{text!r} is not an address and port such as {DEFAULT_LISTEN}")
    return host.strip("[]"), int(port)


def object_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a Kubernetes name: lower-case letters, digits, - and ."
        )
    return text


def _directory(text: str) -> str:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text}: no such directory")
    return text


def _on_a_node(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    node_name = os.environ.get("NODE_NAME") or None
    add(
        "--node-name",
        type=object_name,
        default=node_name,
        metavar="NAME",
        help="this machine's Node (default: $NODE_NAME)",
    )
    add("--kubeconfig", metavar="FILE", help="credentials (default: the pod's service account)")
    add("--config", metavar="FILE", help="the agent's settings")
    add(
        "--probe-dir",
        type=_directory,
        action="append",
        default=[],
        metavar="DIR",
        help="drop-in profiles; may be repeated",
    )
    add("--host-root", default="/", metavar="DIR", help="where the host's files are (default: /)")


def _on_a_cluster(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--kubeconfig",
        metavar="FILE",
        help="default: $KUBECONFIG, ~/.kube/config, then the pod's service account",
    )
    add("--context", metavar="NAME", help="the kubeconfig's context")
    add("-n", "--namespace", type=object_name, metavar="NAME", help="default: the context's")
    add("--api-server", metavar="URL", help="an address to try before the usual one")
    add("--config", metavar="FILE", help="the agents' settings (default: from their ConfigMap)")


def _prints_a_report(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-o", "--output", type=str.lower, choices=("text", "json"), default="text", help="default: text"
    )


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="netready", description="Keeps pods off Kubernetes nodes whose network is broken.")
    root.add_argument("--version", action="version", version=f"netready {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, *groups: Callable[[argparse.ArgumentParser], None]
    ) -> argparse.ArgumentParser:
        made = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        for group in groups:
            group(made)
        return made

    add = command("run", "run the agent", _on_a_node).add_argument
    add(
        "--listen",
        type=host_and_port,
        default=DEFAULT_LISTEN,
        metavar="HOST:PORT",
        help=f"default: {DEFAULT_LISTEN}",
    )
    add("--dry-run", action="store_true", help="write nothing to the cluster")
    add(
        "--state-dir",
        type=_directory,
        metavar="DIR",
        help="keeps the last good config and the API server's addresses",
    )
    add(
        "--survive-bad-config",
        action="store_true",
        help="with a bad config, run and change no taint instead of exiting",
    )
    add("--log-format", type=str.lower, choices=("text", "json"), default="text", help="default: text")
    add(
        "--log-level",
        type=str.lower,
        choices=("debug", "info", "warning", "error"),
        default="info",
        help="default: info",
    )

    summary = "judge this machine once; exit 0 if ready, 1 if not, 2 for bad usage, 3 if unknown"
    add = command("check", summary, _on_a_node, _prints_a_report).add_argument
    add("-v", "--verbose", action="store_true", help="show the probes that pass or are skipped too")

    add = command(
        "validate", "check config files and profiles; exit 2 if one is invalid", _prints_a_report
    ).add_argument
    add("files", nargs="+", metavar="FILE")

    command("schema", "print a JSON Schema, for editors").add_argument("kind", choices=("config", "profile"))

    add = command("override", "lift netready's taints from one node for a while", _on_a_cluster).add_argument
    add("node", type=lambda text: object_name(text.removeprefix("node/")), metavar="NODE")
    add("--for", dest="duration", metavar="TIME", help="such as 30m or 1h")
    add("--clear", action="store_true", help="end the override now")

    add = command(
        "cleanup", "remove all that netready left on Nodes, after uninstalling", _on_a_cluster
    ).add_argument
    add("--dry-run", action="store_true", help="only say what would be removed")
    add(
        "--wait",
        default="0",
        metavar="TIME",
        help="how long to wait for the agents to be gone (default: not at all)",
    )
    add(
        "--taint-key",
        action="append",
        default=[],
        metavar="KEY",
        help="a renamed taint to remove too; may be repeated",
    )
    return root
