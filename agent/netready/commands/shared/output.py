"""Prints a command's output, once or live.

A terminal gets colour and wrapping, and a pipe gets plain text.
"""

import contextlib
import json
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from netready.commands.shared import progress
from netready.model import Json
from netready.report import terminal
from netready.report.terminal import Line
from netready.util.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_STYLES = {
    "good": "bold green",
    "bad": "bold red",
    "unsure": "bold yellow",
    "quiet": "dim",
    "plain": "bold",
    "remedy": "bold",
}


def say(remark: object) -> None:
    """Prints a remark or an error to standard error, as one line that cannot drive the terminal."""
    print(f"netready: {printable(str(remark))}", file=sys.stderr)


def show(document: Json, lines: Iterable[Line], output: str) -> None:
    progress.end()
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
            # A command is left for the terminal to wrap, because a line break of ours would be copied with
            # it.
            rows.append(Text(" " * line.indent + line.text, no_wrap=True, overflow="ignore"))
            continue
        # In a grid, a long text wraps beside its label. Text() keeps rich from reading brackets as markup.
        row = Table.grid()
        row.add_column(no_wrap=True)
        row.add_column(overflow="fold")
        row.add_row(Text(" " * line.indent + line.label or " ", _STYLES[line.tone]), Text(line.text))
        rows.append(row)
    return Group(*rows)


def no_answer(error: Exception) -> list[Line]:
    return terminal.safe([Line(0, "NO ANSWER  ", "bad", str(error))])


class LiveScreen:
    """Shows the output of --watch.

    A terminal is redrawn. A pipe gets each change, with each JSON document on a line of its own.
    """

    def __init__(self, output: str, live: "Live | None") -> None:
        self._output = output
        self._live = live
        self._last_printed: object = None

    def draw(self, document: Json, lines: list[Line], compare_by: object = None) -> None:
        """Redraws the terminal, or prints to a pipe if `compare_by` (by default, the document) changed."""
        progress.end()
        if self._live:
            self._live.update(renderable(lines), refresh=True)
        elif self._has_changed(compare_by or document):
            if self._output == "json":
                print(json.dumps(document))
            else:
                show(document, lines, self._output)
                print()
            sys.stdout.flush()

    def warn(self, error: Exception) -> None:
        """Shows the error on the terminal or, if the output is a pipe, prints it once to standard error."""
        progress.end()
        if self._live:
            self._live.update(renderable(no_answer(error)), refresh=True)
        elif self._has_changed(str(error)):
            say(error)

    def _has_changed(self, content: object) -> bool:
        previous, self._last_printed = self._last_printed, content
        return content != previous


@contextlib.contextmanager
def live_screen(output: str) -> Iterator[LiveScreen]:
    if output == "json" or not sys.stdout.isatty():
        yield LiveScreen(output, None)
        return
    from rich.live import Live

    with Live(auto_refresh=False, screen=True) as live:
        yield LiveScreen(output, live)
