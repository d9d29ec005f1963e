"""The commands that look into one node."""

from netready.cli.arguments.shared import (
    Declare,
    asks_the_agent,
    lists_probes,
    on_a_node,
    prints_a_report,
)


def declare(command: Declare) -> None:
    summary = "judge this machine once; exit 0 if ready, 1 if not, 2 for bad usage, 3 if unknown"
    add = command("check", summary, on_a_node, asks_the_agent, prints_a_report, lists_probes).add_argument
    add("--from", dest="snapshot", metavar="FILE", help="judge a snapshot instead of this machine")

    add = command(
        "status", "show the running agent's report", asks_the_agent, prints_a_report, lists_probes
    ).add_argument
    add("-w", "--watch", action="store_true", help="keep it up to date")

    command(
        "snapshot",
        "print all that the probes read, for `check --from` on any machine",
        on_a_node,
        asks_the_agent,
    )
