"""The commands that work on a cluster's Nodes."""

from netready.cli.arguments.shared import (
    Declare,
    on_a_cluster,
    prints_a_report,
)
from netready.cli.arguments.values import (
    duration,
    node_name,
    subject,
)


def declare(command: Declare) -> None:
    add = command("nodes", "show the fleet at a glance", on_a_cluster, prints_a_report).add_argument
    add("--all", action="store_true", help="list every node, not just the 30 that most need attention")

    add = command(
        "explain", "say why a node is gated or a pod is Pending", on_a_cluster, prints_a_report
    ).add_argument
    add("subject", type=subject, metavar="node/NAME|pod/NAME")

    summary = "find what would clash with the taints; exit 1 if anything would, 3 if not all could be read"
    command("preflight", summary, on_a_cluster, prints_a_report)

    add = command("override", "lift netready's taints from one node for a while", on_a_cluster).add_argument
    add("node", type=node_name, metavar="NODE")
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
        help="a renamed taint to remove too; may be repeated",
    )
