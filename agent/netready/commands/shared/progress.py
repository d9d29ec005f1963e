"""Shows what a slow command is doing, on one line of standard error, if that is a terminal.

The line appears after two seconds without output, and is erased before anything else is printed. The event
loop draws it, and not a thread, so it cannot appear while a command waits at a prompt.
"""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TextIO, cast

from netready.util.text import printable

if TYPE_CHECKING:
    from rich.live import Live

AFTER_SECONDS = 2.0
_REDRAW_EVERY = 0.1


class _Line:
    def __init__(self, terminal: TextIO, is_paused: Callable[[], bool]) -> None:
        self.text = "waiting for the cluster"
        self._terminal = terminal
        self._is_paused = is_paused
        self._live: Live | None = None
        self._started = self._quiet_since = time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(_REDRAW_EVERY, self._tick)

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_REDRAW_EVERY, self._tick)
        if self._is_paused():
            self.erase()
        elif time.monotonic() - self._quiet_since >= AFTER_SECONDS:
            self._draw()

    def _draw(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if not self._live:
            # rich's own redirection would send standard output to standard error.
            self._live = Live(
                console=Console(file=self._terminal),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        text = f"netready: {printable(self.text)} ({time.monotonic() - self._started:.0f}s)"
        self._live.update(Text(text, "dim"), refresh=True)

    def erase(self) -> None:
        self._quiet_since = time.monotonic()
        if self._live:
            self._live.stop()
            self._live = None

    def end(self) -> None:
        self._timer.cancel()
        self.erase()


class _ErasingStream:
    """Stands in for a stream that shares the terminal with the line, so that a plain print() is safe."""

    def __init__(self, stream: TextIO, line: _Line) -> None:
        self._stream = stream
        self._line = line

    def write(self, text: str) -> int:
        self._line.erase()
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


_line: _Line | None = None


@contextlib.contextmanager
def shown(is_paused: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Shows progress during the block, which must be in a coroutine, except while `is_paused()`."""
    global _line
    with contextlib.ExitStack() as stack:
        if sys.stderr and sys.stderr.isatty():
            _line = _Line(sys.stderr, is_paused)
            stack.callback(end)
            stack.enter_context(contextlib.redirect_stderr(cast(TextIO, _ErasingStream(sys.stderr, _line))))
            if sys.stdout.isatty():
                erasing = cast(TextIO, _ErasingStream(sys.stdout, _line))
                stack.enter_context(contextlib.redirect_stdout(erasing))
        yield


def note(text: str) -> None:
    """Sets what the line says from now on."""
    if _line:
        _line.text = text


def end() -> None:
    """Erases the line for good, as when a command has its answer, or stays only to serve or to watch."""
    global _line
    if _line:
        _line.end()
        _line = None
