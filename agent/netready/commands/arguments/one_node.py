"""The commands that look into single nodes."""

import argparse

from netready.commands.shared.flags import (
    Declare,
    asks_the_agent,
    count,
    duration,
    kubectl_flags,
    lists_probes,
    node_name,
    not_empty,
    on_a_cluster,
    on_a_node,
    port_number,
    prints_a_report,
    reads_a_node,
)


def _here_or_there(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "node",
        nargs="?",
        type=node_name,
        metavar="node/NAME",
        help="through a port-forward (default: this machine)",
    )
    kubectl_flags(command)


def _as_the_agent(command: argparse.ArgumentParser) -> None:
    command.epilog = "In the agent's pod, the flags that are left out are the agent's own."
    command.set_defaults(host_root=None)


def _from_a_snapshot(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--from",
        dest="snapshot",
        type=not_empty,
        metavar="FILE",
        help="use a snapshot instead of this machine; --config, --probe-dir and --profile are tried on it, "
        "and a probe that needs a read which it lacks is skipped",
    )
    command.add_argument(
        "--profile",
        type=not_empty,
        action="append",
        default=[],
        metavar="FILE",
        help="with --from: a profile to add, or to replace the one of its name; may be repeated",
    )


def declare(command: Declare) -> None:
    here_or_stored = (
        on_a_node,
        asks_the_agent,
        _as_the_agent,
        _from_a_snapshot,
        prints_a_report,
        lists_probes,
    )
    summary = "judge this machine once; exit 0 if ready, 1 if not, 2 for bad usage, 3 if unknown"
    command("check", summary, *here_or_stored)

    summary = "list the profiles and their probes, and why each does or does not apply to this machine"
    add = command("profiles", summary, *here_or_stored).add_argument
    add("names", nargs="*", metavar="NAME", help="only these profiles, with all of their probes")

    add = command(
        "status",
        "show a running agent's report",
        _here_or_there,
        asks_the_agent,
        prints_a_report,
        lists_probes,
    ).add_argument
    add("-w", "--watch", action="store_true", help="keep it up to date")

    summary = "print all that the probes read, for `check --from` on any machine"
    command("snapshot", summary, _here_or_there, reads_a_node, asks_the_agent, _as_the_agent)

    add = command("open", "show an agent's page in the browser", kubectl_flags).add_argument
    add("node", type=node_name, metavar="node/NAME")
    add("--port", type=port_number, default=0, help="on 127.0.0.1 (default: any free one)")
    add("--no-browser", action="store_true", help="only print the address")

    summary = "write one redacted archive for a support case; exit 3 if not all could be read"
    add = command("bundle", summary, on_a_cluster).add_argument
    add("nodes", nargs="*", type=node_name, metavar="node/NAME", help="default: those that need attention")
    add("-l", "--selector", type=not_empty, metavar="LABELS", help="such as pool=blue")
    add(
        "-f",
        "--file",
        type=not_empty,
        metavar="FILE",
        help="default: netready-TIME.tar.gz; - for standard output",
    )
    add("--max-nodes", type=count, default=20, metavar="N", help="unless they are named (default: 20)")
    add("--log-lines", type=count, default=2000, metavar="N", help="of each container (default: 2000)")
    add(
        "--cni-logs",
        action="store_true",
        help="add the logs of the CNI's own pods; read them before you share them",
    )
    add(
        "--timeout",
        type=duration,
        default="2m",
        metavar="TIME",
        help="then write what there is (default: 2m)",
    )
