"""netready status"""

import asyncio
import contextlib
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from netready.commands.shared import flags, local_agent
from netready.commands.shared.flags import overrides, refuse
from netready.commands.shared.output import renderable, show_report
from netready.model import Json
from netready.report import terminal
from netready.report.terminal import Line
from netready.util.errors import UserError

if TYPE_CHECKING:
    from netready.kube.client import Api

DESCRIPTION = (
    "For another node it needs that node's kubelet, but not its pod network. You must be allowed to list "
    "pods, and to get and create `pods/portforward`, in the agents' namespace. Give -n if that is not "
    "netready."
)

_EVERY = 1.0
Ask = Callable[[], Awaitable[Json]]


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_optional_node(parser)
    flags.add_listen(parser)
    flags.add_output(parser)
    flags.add_verbose(parser)
    parser.add_argument("-w", "--watch", action="store_true", help="keep it up to date")


def main(arguments: Namespace) -> int:
    try:
        (_of_a_node if arguments.node else _of_this_machine)(arguments)
    except KeyboardInterrupt:
        if not arguments.watch:
            raise
    return 0


def _of_this_machine(arguments: Namespace) -> None:
    refuse(overrides(arguments), "needs node/NAME")
    if arguments.kubeconfig or arguments.context:
        raise UserError(
            "--kubeconfig and --context need node/NAME; without it, this asks the agent on this machine"
        )
    local_agent.adopt_flags(arguments)
    asyncio.run(_show(arguments, partial(_ask_here, *arguments.listen)))


def _of_a_node(arguments: Namespace) -> None:
    # Without a cluster, aiohttp is never imported.
    from netready.commands.shared import cluster, remote_agent

    async def from_afar(api: "Api", _: Namespace) -> int:
        async with contextlib.aclosing(remote_agent.AgentConnection(api, arguments.node)) as link:
            await _show(arguments, link.status)
        return 0

    if arguments.listen:
        raise UserError("--listen is for this machine's agent; leave it out with node/NAME")
    cluster.run(arguments, from_afar)


async def _ask_here(host: str, port: int) -> Json:
    try:
        report: Json = local_agent.fetch(host, port, "/status")
        terminal.lines(report)
    except OSError as error:
        hint = "run this on the node or in the agent's pod, or give node/NAME"
        raise UserError(
            f"no agent answers on {host} port {port} ({error.strerror or error}): {hint}"
        ) from error
    except local_agent.NOT_AN_AGENT as error:
        raise UserError(f"what answers on {host} port {port} is not a netready agent") from error
    return report


async def _show(arguments: Namespace, ask: Ask) -> None:
    if not arguments.watch:
        show_report(await ask(), arguments.output, arguments.verbose)
    elif arguments.output == "text" and sys.stdout.isatty():
        await _redraw(arguments, ask)
    else:
        await _print_changes(arguments, ask)


async def _redraw(arguments: Namespace, ask: Ask) -> None:
    from rich.live import Live

    with Live(auto_refresh=False, screen=True) as screen:
        while True:
            try:
                lines = terminal.lines(await ask(), arguments.verbose)
            except UserError as error:
                lines = terminal.safe([Line(0, "NO ANSWER  ", "bad", str(error))])
            screen.update(renderable(lines), refresh=True)
            await asyncio.sleep(_EVERY)


async def _print_changes(arguments: Namespace, ask: Ask) -> None:
    """For a pipe: the whole report again when its substance changes, and JSON as one line each."""
    shown: object = None
    while True:
        try:
            report = await ask()
            if shown != (shown := _substance(report)):
                if arguments.output == "json":
                    print(json.dumps(report))
                else:
                    show_report(report, "text", arguments.verbose)
                    print()
                sys.stdout.flush()
        except UserError as error:
            if shown != (shown := str(error)):
                print(f"netready: {error}", file=sys.stderr)
        await asyncio.sleep(_EVERY)


def _substance(report: Json) -> object:
    """The report without its times and countdowns."""
    return (
        [(one["type"], one["status"]) for one in report["conditions"]],
        [(one["name"], one["result"], one["message"]) for one in report["probes"]],
        [(one["key"], one["state"]) for one in report["taints"]],
        report["publishing"]["state"],
        report["problems"],
        report["overrideUntil"],
    )
