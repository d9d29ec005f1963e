"""The line that a slow command shows on a terminal."""

import asyncio
import io
import sys

import pytest

from netready.commands.shared import output, progress

ERASE = "\x1b[2K"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "AFTER_SECONDS", 0)
    monkeypatch.setattr(progress, "_REDRAW_EVERY", 0)


def run(monkeypatch, stdout, stderr, then=lambda: None, **options):
    async def redraws():
        for _ in range(5):
            await asyncio.sleep(0)

    async def command():
        with progress.shown(**options):
            progress.note("read 500 pods")
            await redraws()
            then()
            await redraws()

    monkeypatch.setattr(sys, "stdout", stdout)
    monkeypatch.setattr(sys, "stderr", stderr)
    asyncio.run(command())
    assert (sys.stdout, sys.stderr) == (stdout, stderr)
    return stderr.getvalue()


def test_it_goes_to_standard_error_alone_and_is_erased(monkeypatch):
    pipe = io.StringIO()
    shown = run(monkeypatch, pipe, Terminal(), lambda: print("answer"))
    assert "netready: read 500 pods" in shown
    assert shown.endswith(ERASE)
    assert pipe.getvalue() == "answer\n"


def test_a_pipe_gets_none(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert run(monkeypatch, Terminal(), io.StringIO()) == ""


def test_a_quick_command_shows_none(monkeypatch):
    monkeypatch.setattr(progress, "AFTER_SECONDS", 3600)
    assert run(monkeypatch, Terminal(), Terminal()) == ""


def test_it_leaves_the_terminal_to_a_plugin_that_may_ask_for_a_password(monkeypatch):
    assert run(monkeypatch, Terminal(), Terminal(), is_paused=lambda: True) == ""


@pytest.mark.parametrize("speak", [lambda: print("netready: news"), lambda: output.say("news")])
def test_it_makes_way_for_other_output_and_comes_back(monkeypatch, speak):
    terminal = Terminal()
    before, _, after = run(monkeypatch, terminal, terminal, speak).partition("netready: news\n")
    assert before.endswith(ERASE)
    assert "read 500 pods" in after


def test_it_ends_with_the_answer(monkeypatch):
    terminal = Terminal()
    shown = run(monkeypatch, terminal, terminal, lambda: output.show({}, [], "json"))
    assert shown.endswith(ERASE + "{}\n")
