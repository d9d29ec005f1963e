"""Implements the command `netready status`, with its flags."""

import asyncio
import contextlib
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from netready.commands.shared import flags, local_agent
from netready.commands.shared.output import live_screen, show
from netready.model import Json
from netready.report import document, terminal
from netready.util.errors import UserError

if TYPE_CHECKING:
    from netready.kube.client import Api

DESCRIPTION = (
    "For another node it needs that node's kubelet, but not its pod network. You must be allowed to list "
    "pods, and to get and create `pods/portforward`, in the agents' namespace. Give -n if that is not "
    "netready."
)

_POLL_SECONDS = 1.0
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
    flags.refuse(flags.overrides(arguments), "needs node/NAME")
    if arguments.kubeconfig or arguments.context:
        raise UserError(
            "--kubeconfig and --context need node/NAME; without it, this asks the agent on this machine"
        )
    local_agent.adopt_flags(arguments)
    asyncio.run(_show(arguments, partial(_ask_local_agent, *arguments.listen)))


def _of_a_node(arguments: Namespace) -> None:
    # These import aiohttp, which is slow to load and is not needed to ask this machine's agent.
    from netready.commands.shared import cluster, remote_agent

    async def ask_remote_agent(api: "Api", _: Namespace) -> int:
        async with contextlib.aclosing(remote_agent.AgentConnection(api, arguments.node)) as connection:
            await _show(arguments, connection.status)
        return 0

    if arguments.listen:
        raise UserError("--listen is for this machine's agent; leave it out with node/NAME")
    cluster.run(arguments, ask_remote_agent)


async def _ask_local_agent(host: str, port: int) -> Json:
    stranger = UserError(f"what answers on {host} port {port} is not a netready agent")
    try:
        report: Json = local_agent.fetch(host, port, "/status")
    except OSError as error:
        hint = "run this on the node or in the agent's pod, or give node/NAME"
        raise UserError(
            f"no agent answers on {host} port {port} ({error.strerror or error}): {hint}"
        ) from error
    except local_agent.NOT_AN_AGENT as error:
        raise stranger from error
    if not document.is_report(report):
        raise stranger
    return report


async def _show(arguments: Namespace, ask: Ask) -> None:
    if not arguments.watch:
        report = await ask()
        show(report, terminal.lines(report, arguments.verbose), arguments.output)
        return
    with live_screen(arguments.output) as screen:
        while True:
            try:
                report = await ask()
                screen.draw(report, terminal.lines(report, arguments.verbose), _without_times(report))
            except UserError as error:
                screen.warn(error)
            await asyncio.sleep(_POLL_SECONDS)


def _without_times(report: Json) -> object:
    """Returns the parts of a report whose change makes --watch print it again.

    Times and countdowns change every second, which is no reason to print the report to a pipe again.
    """
    return (
        [(condition["type"], condition["status"]) for condition in report["conditions"]],
        [(probe["name"], probe["result"], probe["message"]) for probe in report["probes"]],
        [(taint["key"], taint["state"]) for taint in report["taints"]],
        report["publishing"]["state"],
        report["problems"],
        report["overrideUntil"],
    )
