"""netready status"""

import contextlib
import json
import sys
import time
from argparse import Namespace

from netready.cli.common import local_agent
from netready.cli.common.output import renderable, show_report
from netready.model import Json
from netready.report import terminal
from netready.report.terminal import Line
from netready.util.errors import UserError

_EVERY = 1.0


def main(arguments: Namespace) -> int:
    if not arguments.watch:
        show_report(_fetch(*arguments.listen), arguments.output, arguments.verbose)
        return 0
    with contextlib.suppress(KeyboardInterrupt):
        (_redraw if arguments.output == "text" and sys.stdout.isatty() else _print_changes)(arguments)
    return 0


def _fetch(host: str, port: int) -> Json:
    try:
        report: Json = local_agent.fetch(host, port, "/status")
        terminal.lines(report)
    except OSError as error:
        hint = "run this on the node or in the agent's pod, or use kubectl port-forward"
        raise UserError(
            f"no agent answers on {host} port {port} ({error.strerror or error}): {hint}"
        ) from error
    except local_agent.NOT_AN_AGENT as error:
        raise UserError(f"what answers on {host} port {port} is not a netready agent") from error
    return report


def _redraw(arguments: Namespace) -> None:
    from rich.live import Live

    with Live(auto_refresh=False, screen=True) as screen:
        while True:
            try:
                lines = terminal.lines(_fetch(*arguments.listen), arguments.verbose)
            except UserError as error:
                lines = terminal.safe([Line(0, "NO ANSWER  ", "bad", str(error))])
            screen.update(renderable(lines), refresh=True)
            time.sleep(_EVERY)


def _print_changes(arguments: Namespace) -> None:
    """For a pipe: the whole report again when its substance changes, and JSON as one line each."""
    shown: object = None
    while True:
        try:
            report = _fetch(*arguments.listen)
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
        time.sleep(_EVERY)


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
