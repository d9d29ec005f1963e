"""`netready status` tells another program's answer from a bug of its own."""

import asyncio
from argparse import Namespace
from functools import partial

import pytest

from netready.commands import status
from netready.commands.shared import local_agent
from netready.report import terminal
from netready.util.errors import UserError


def show(monkeypatch, answer):
    monkeypatch.setattr(local_agent, "fetch", lambda *_: answer)
    arguments = Namespace(watch=False, verbose=False, output="text")
    asyncio.run(status._show(arguments, partial(status._ask_local_agent, "node", 1)))


@pytest.mark.parametrize("answer", [None, [], "ok", {"status": "ok"}, {"schemaVersion": 1}])
def test_another_programs_answer_is_named_as_such(monkeypatch, answer):
    with pytest.raises(UserError, match="not a netready agent"):
        show(monkeypatch, answer)


def test_a_bug_in_the_layout_is_not_blamed_on_the_agent(monkeypatch):
    def buggy(*_):
        raise KeyError("our own")

    monkeypatch.setattr(terminal, "lines", buggy)
    with pytest.raises(KeyError, match="our own"):
        show(monkeypatch, {"schemaVersion": 1, "cni": {}, "conditions": [], "probes": [], "problems": []})
