"""The commands that work on a cluster's Nodes."""

import argparse

from netready.commands.shared.flags import (
    Declare,
    duration,
    node_name,
    object_name,
    on_a_cluster,
    prints_a_report,
)

_KINDS = {
    "node": ("no", "node", "nodes"),
    "pod": ("po", "pod", "pods"),
    "deployment": ("deploy", "deployment", "deployments"),
    "statefulset": ("sts", "statefulset", "statefulsets"),
    "daemonset": ("ds", "daemonset", "daemonsets"),
    "replicaset": ("rs", "replicaset", "replicasets"),
    "job": ("job", "jobs"),
}
_LONGEST_REASON = 256


def _subject(text: str) -> tuple[str | None, str]:
    """The kind is None for a bare name."""
    if "/" not in text:
        return None, object_name(text)
    spelt, _, name = text.partition("/")
    # kubectl prints deployment.apps/NAME.
    spelt = spelt.lower().partition(".")[0]
    if not name or not (kind := next((kind for kind in _KINDS if spelt in _KINDS[kind]), None)):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME, or KIND/NAME for one of {', '.join(_KINDS)}")
    return kind, object_name(name)


def _reason(text: str) -> str:
    if len(text) > _LONGEST_REASON or not text.isprintable():
        raise argparse.ArgumentTypeError(f"must be one line of at most {_LONGEST_REASON} characters")
    return text


def _selector(text: str) -> str:
    # To the API server that means every Node, and it is more likely an unset variable.
    if not text.strip():
        raise argparse.ArgumentTypeError("the selector is empty")
    return text


def _selects_nodes(command: argparse.ArgumentParser) -> None:
    command.add_argument("-l", "--selector", type=_selector, metavar="LABELS", help="such as pool=blue")


def declare(command: Declare) -> None:
    add = command("nodes", "show the fleet at a glance", on_a_cluster, _selects_nodes).add_argument
    add(
        "-o",
        "--output",
        type=str.lower,
        choices=("text", "wide", "json"),
        default="text",
        help="default: text; wide adds each node's warnings, last fault and failures too short to count",
    )
    add("--all", action="store_true", help="list every node, not just the 30 that most need attention")
    add("-w", "--watch", action="store_true", help="keep it up to date")
    add(
        "--fail",
        action="store_true",
        help="exit 1 unless there are nodes, and each is ready and untainted, or would be after a dry run; "
        "warnings pass, and the soft taint does not",
    )

    add = command(
        "explain", "say why a node is gated or a pod is Pending", on_a_cluster, prints_a_report
    ).add_argument
    add("subject", type=_subject, metavar="NAME|node/NAME|pod/NAME|deploy/NAME")

    summary = "evict the pods on a node that never started, so that their controllers make others"
    add = command("release", summary, on_a_cluster).add_argument
    add("node", type=node_name, metavar="node/NAME")
    add("-y", "--yes", action="store_true", help="do not ask")
    add("--dry-run", action="store_true", help="only list them")

    summary = (
        "find what would clash with the taints, and test that the agents are confined; "
        "exit 1 for a problem, 3 if not all could be checked"
    )
    command("preflight", summary, on_a_cluster, prints_a_report)

    summary = "lift netready's taints from nodes for a while"
    add = command("override", summary, on_a_cluster, _selects_nodes).add_argument
    add("nodes", nargs="*", type=node_name, metavar="NODE")
    add("--all", action="store_true", help="every Node")
    add(
        "--reason", type=_reason, default="", metavar="TEXT", help="for the Event, and for whoever looks next"
    )
    add("--for", dest="duration", type=duration, metavar="TIME", help="such as 30m or 1h")
    add("--clear", action="store_true", help="end the override now")

    summary = "try a node with a fresh pod; exit 0 if it works, 1 if not, 3 if the trial proves nothing"
    add = command("trial", summary, on_a_cluster, prints_a_report).add_argument
    add("node", type=node_name, metavar="node/NAME")
    add("--timeout", type=duration, default="5m", metavar="TIME", help="default: 5m")

    add = command(
        "cleanup", "remove all that netready left on Nodes, after uninstalling", on_a_cluster
    ).add_argument
    add(
        "node",
        nargs="?",
        type=node_name,
        metavar="node/NAME",
        help="only this Node, while agents run elsewhere",
    )
    add("--dry-run", action="store_true", help="only say what would be removed")
    add(
        "--wait",
        default="0",
        type=duration,
        metavar="TIME",
        help="how long to wait for the agents to be gone (default: not at all)",
    )
    add(
        "--taint-key",
        action="append",
        default=[],
        metavar="KEY",
        help="a renamed taint or one of taints.startupKeys, to remove too; may be repeated",
    )
