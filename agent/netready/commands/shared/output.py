"""Prints to a terminal in colour and wrapped, and to a pipe as it is."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from netready.model import Json
from netready.report import terminal
from netready.report.terminal import Line

if TYPE_CHECKING:
    from rich.console import RenderableType

_STYLES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow", "quiet": "dim", "plain": "bold"}


def show_report(report: Json, output: str, verbose: bool) -> None:
    show(report, terminal.lines(report, verbose), output)


def show(document: Json, lines: Iterable[Line], output: str) -> None:
    if output == "json":
        print(json.dumps(document, indent=2))
    elif sys.stdout.isatty():
        from rich.console import Console

        Console().print(renderable(lines), crop=False)
    else:
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(terminal.plain(lines).encode(encoding, "backslashreplace").decode(encoding))


def renderable(lines: Iterable[Line]) -> "RenderableType":
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    rows: list[RenderableType] = []
    for line in lines:
        if line.tone == "command":
            # The terminal wraps it. A line break of ours would be pasted too.
            rows.append(Text(" " * line.indent + line.text, no_wrap=True, overflow="ignore"))
            continue
        # A grid, so that a long text wraps under itself. Text() keeps brackets from being markup.
        row = Table.grid()
        row.add_column(no_wrap=True)
        row.add_column(overflow="fold")
        row.add_row(Text(" " * line.indent + line.label or " ", _STYLES[line.tone]), Text(line.text))
        rows.append(row)
    return Group(*rows)
