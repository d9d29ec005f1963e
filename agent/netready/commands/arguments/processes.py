"""The commands that the chart runs in pods."""

from netready.commands.shared.flags import (
    Declare,
    directory,
    duration,
    host_and_port,
    on_a_node,
    port_number,
    trial_interval,
    turns,
)
from netready.names import DEFAULT_LISTEN


def declare(command: Declare) -> None:
    add = command("run", "run the agent", on_a_node).add_argument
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
        type=turns,
        default=10,
        metavar="N",
        help="how many nodes may run a trial at once (default: 10)",
    )
    add("--trial-interval", type=trial_interval, metavar="TIME", help="also run a trial this often")
    add(
        "--watch-pods",
        action="store_true",
        help="start a trial when a pod on this node gets no sandbox; for runtimes that leave no other trace",
    )
    add("--dry-run", action="store_true", help="write nothing to the cluster")
    add(
        "--clean-up",
        action="store_true",
        help="with --dry-run, first remove what an earlier agent left on this Node; "
        "never use it beside an agent that writes",
    )
    add(
        "--lift-startup-taints",
        action="store_true",
        help="with --clean-up, also lift start-up taints from a Node that no agent has written to",
    )
    add(
        "--state-dir",
        type=directory,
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

    add = command("canary", "run in a pod, and test the pod network with real packets").add_argument
    add(
        "--agent",
        type=host_and_port,
        required=True,
        metavar="HOST:PORT",
        help="the node's agent's --canary-listen",
    )
    add("--port", type=int, default=20263, help="the UDP port of every canary (default: 20263)")
    add("--interval", type=duration, default="5s", metavar="TIME", help="between rounds (default: 5s)")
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
    add("--port", type=port_number, default=20263, help="the UDP port of every canary (default: 20263)")
    add(
        "--service",
        type=host_and_port,
        metavar="HOST:PORT",
        help="a TCP Service (default: the kubernetes Service)",
    )
    add("--result-file", default="/dev/termination-log", metavar="FILE", help="default: /dev/termination-log")
