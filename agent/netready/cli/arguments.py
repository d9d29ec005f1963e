"""Every command's flags."""

import argparse
import os
import re
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from netready.config.apiurl import check_api_url
from netready.names import DEFAULT_LISTEN
from netready.util.duration import Duration
from netready.util.text import printable
from netready.version import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")


def host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    is_host = re.fullmatch(r"\[?[\w:.]*:[\w:.%-]*\]?|([\w-]{1,63}\.)*[\w-]{1,63}\.?", host, re.ASCII)
    if not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535 or not is_host or len(host) > 253:
        raise argparse.ArgumentTypeError(f"{text!r} is not an address and port such as {DEFAULT_LISTEN}")
    return host.strip("[]"), int(port)


def object_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a Kubernetes name: lower-case letters, digits, - and ."
        )
    return text


def _duration(text: str) -> float:
    try:
        return float(Duration.parse(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) <= 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def _turns(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]?|100", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 100")
    return int(text)


def _trial_interval(text: str) -> float:
    if (seconds := _duration(text)) < 60:
        raise argparse.ArgumentTypeError("must be at least 1m")
    return seconds


def _subject(text: str) -> tuple[str, str]:
    kind, _, name = text.partition("/")
    kinds = {"node": "node", "nodes": "node", "no": "node", "pod": "pod", "pods": "pod", "po": "pod"}
    if kind.lower() not in kinds or not name:
        raise argparse.ArgumentTypeError(f"{text!r} is neither node/NAME nor pod/NAME")
    return kinds[kind.lower()], object_name(name)


def _node(text: str) -> str:
    return object_name(text.removeprefix("node/"))


def _api_url(text: str) -> str:
    try:
        check_api_url(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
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
    add(
        "--kubeconfig",
        metavar="FILE",
        default=argparse.SUPPRESS,
        help="credentials (default: the pod's service account)",
    )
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


def _kubectl_flags(command: argparse.ArgumentParser, default: object = argparse.SUPPRESS) -> None:
    """As with kubectl, they may stand before the command or after it."""
    add = partial(command.add_argument, default=default)
    add(
        "--kubeconfig",
        metavar="FILE",
        help="default: $KUBECONFIG, ~/.kube/config, then the pod's service account",
    )
    add("--context", metavar="NAME", help="the kubeconfig's context")
    add("-n", "--namespace", type=object_name, metavar="NAME", help="default: the context's")


def _on_a_cluster(command: argparse.ArgumentParser) -> None:
    _kubectl_flags(command)
    command.add_argument(
        "--api-server", type=_api_url, metavar="URL", help="an address to try before the usual one"
    )
    command.add_argument(
        "--config", metavar="FILE", help="the agents' settings (default: from their ConfigMap)"
    )


def _asks_the_agent(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--listen",
        type=host_and_port,
        default=DEFAULT_LISTEN,
        metavar="HOST:PORT",
        help=f"the running agent's (default: {DEFAULT_LISTEN})",
    )


def _prints_a_report(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-o", "--output", type=str.lower, choices=("text", "json"), default="text", help="default: text"
    )


def _lists_probes(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-v", "--verbose", action="store_true", help="show the probes that pass or are skipped too"
    )


def parser(program: str) -> argparse.ArgumentParser:
    root = _Parser(prog=program, description="Keeps pods off Kubernetes nodes whose network is broken.")
    root.add_argument("--version", action="version", version=f"netready {__version__}")
    _kubectl_flags(root, default=None)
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
    add(
        "--metrics-listen",
        type=host_and_port,
        metavar="HOST:PORT",
        help="a second listener, for /metrics alone",
    )
    add(
        "--canary-listen",
        type=host_and_port,
        metavar="HOST:PORT",
        help="a listener on the node's address, for its canary",
    )
    add(
        "--trial-listen",
        type=host_and_port,
        metavar="HOST:PORT",
        help="turns trials on; where a trial pod asks for its targets. May equal --canary-listen",
    )
    add(
        "--trial-turns",
        type=_turns,
        default=10,
        metavar="N",
        help="how many nodes may run a trial at once (default: 10)",
    )
    add("--trial-interval", type=_trial_interval, metavar="TIME", help="also run a trial this often")
    add(
        "--watch-pods",
        action="store_true",
        help="start a trial when a pod on this node gets no sandbox; for runtimes that leave no other trace",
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
    add = command("check", summary, _on_a_node, _asks_the_agent, _prints_a_report, _lists_probes).add_argument
    add("--from", dest="snapshot", metavar="FILE", help="judge a snapshot instead of this machine")

    add = command(
        "status", "show the running agent's report", _asks_the_agent, _prints_a_report, _lists_probes
    ).add_argument
    add("-w", "--watch", action="store_true", help="keep it up to date")

    command(
        "snapshot",
        "print all that the probes read, for `check --from` on any machine",
        _on_a_node,
        _asks_the_agent,
    )

    add = command("nodes", "show the fleet at a glance", _on_a_cluster, _prints_a_report).add_argument
    add("--all", action="store_true", help="list every node, not just the 30 that most need attention")

    add = command(
        "explain", "say why a node is gated or a pod is Pending", _on_a_cluster, _prints_a_report
    ).add_argument
    add("subject", type=_subject, metavar="node/NAME|pod/NAME")

    summary = "find what would clash with the taints; exit 1 if anything would, 3 if not all could be read"
    command("preflight", summary, _on_a_cluster, _prints_a_report)

    add = command(
        "validate", "check config files and profiles; exit 2 if one is invalid", _prints_a_report
    ).add_argument
    add("files", nargs="+", metavar="FILE")

    command("schema", "print a JSON Schema, for editors").add_argument("kind", choices=("config", "profile"))

    add = command("override", "lift netready's taints from one node for a while", _on_a_cluster).add_argument
    add("node", type=_node, metavar="NODE")
    add("--for", dest="duration", type=_duration, metavar="TIME", help="such as 30m or 1h")
    add("--clear", action="store_true", help="end the override now")

    summary = "try a node with a fresh pod; exit 0 if it works, 1 if not, 3 if the trial proves nothing"
    add = command("trial", summary, _on_a_cluster, _prints_a_report).add_argument
    add("node", type=_node, metavar="node/NAME")
    add("--timeout", type=_duration, default="5m", metavar="TIME", help="default: 5m")

    add = command(
        "cleanup", "remove all that netready left on Nodes, after uninstalling", _on_a_cluster
    ).add_argument
    add("node", nargs="?", type=_node, metavar="node/NAME", help="only this Node, while agents run elsewhere")
    add("--dry-run", action="store_true", help="only say what would be removed")
    add(
        "--wait",
        default="0",
        type=_duration,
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

    add = command("canary", "run in a pod, and test the pod network with real packets").add_argument
    add(
        "--agent",
        type=host_and_port,
        required=True,
        metavar="HOST:PORT",
        help="the node's agent's --canary-listen",
    )
    add("--port", type=int, default=20263, help="the UDP port of every canary (default: 20263)")
    add("--interval", type=_duration, default="5s", metavar="TIME", help="between rounds (default: 5s)")
    add(
        "--service",
        type=host_and_port,
        metavar="HOST:PORT",
        help="a TCP Service (default: the kubernetes Service)",
    )
    add(
        "--external",
        type=host_and_port,
        metavar="HOST:PORT",
        help="a TCP server outside the cluster that pods must reach",
    )
    add(
        "--dns-name",
        default="kubernetes.default.svc",
        metavar="NAME",
        help="default: kubernetes.default.svc; empty for none",
    )
    add("--log-format", type=str.lower, choices=("text", "json"), default="text", help="default: text")

    add = command("trial-pod", "run in a fresh pod, and write down what it reaches").add_argument
    add(
        "--agent",
        type=host_and_port,
        required=True,
        metavar="HOST:PORT",
        help="the node's agent's --trial-listen",
    )
    add("--port", type=_port, default=20263, help="the UDP port of every canary (default: 20263)")
    add(
        "--service",
        type=host_and_port,
        metavar="HOST:PORT",
        help="a TCP Service (default: the kubernetes Service)",
    )
    add("--result-file", default="/dev/termination-log", metavar="FILE", help="default: /dev/termination-log")
    return root
