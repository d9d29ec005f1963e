"""Implements the command `netready completion`, and answers a shell's or kubectl's completion requests."""

import asyncio
import contextlib
import itertools
import os
import shlex
import sys
from argparse import Action, ArgumentParser, Namespace

import argcomplete
from argcomplete.completers import BaseCompleter, FilesCompleter

from netready.commands.parser import parser
from netready.util.errors import UserError

DESCRIPTION = (
    "Add `source <(netready completion bash)` to your shell's start-up file. `kubectl netready` needs only "
    "kubectl_complete-netready on the PATH."
)

# Somebody is waiting at a prompt, so a slow cluster gets only this long to list its Nodes.
_TIMEOUT = 3.0
# This last line, cobra's ShellCompDirectiveNoFileComp, tells kubectl not to offer file names.
_NO_FILES = ":4"


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("shell", choices=("bash", "zsh", "fish"))


def main(arguments: Namespace) -> int:
    print(argcomplete.shellcode(["netready"], shell=arguments.shell, use_defaults=False))
    return 0


class _ValueCompleter(BaseCompleter):
    def __call__(
        self, *, prefix: str, action: Action, parser: ArgumentParser, parsed_args: Namespace
    ) -> list[str]:
        metavar = str(action.metavar)
        if metavar in ("FILE", "DIR", "PROFILE", "CASES"):
            return list(FilesCompleter()(prefix))
        if "node" not in metavar.lower():
            return []
        return [
            f"node/{name}" if "node/".startswith(prefix[:5]) else name for name in _node_names(parsed_args)
        ]


def _node_names(arguments: Namespace) -> list[str]:
    from netready.commands.shared import cluster, progress
    from netready.kube.client import Api

    found: list[str] = []

    async def list_them(api: Api, _: Namespace) -> int:
        # The terminal's line belongs to the shell, which is showing what has been typed.
        progress.end()
        async with asyncio.timeout(_TIMEOUT):
            found.extend(await cluster.node_names(api))
        return 0

    with contextlib.suppress(UserError, TimeoutError):
        cluster.run(arguments, list_them)
    return found


def answer_the_shell() -> None:
    typed = os.environ.get("COMP_LINE", "").split()
    argcomplete.autocomplete(
        parser("netready", typed), always_complete_options=False, default_completer=_ValueCompleter()
    )


def for_kubectl() -> int:
    """Prints the completions for a kubectl command line.

    kubectl runs this with the words after `kubectl netready`, of which the last is unfinished.
    """
    *finished, begun = sys.argv[1:] or [""]
    finder = argcomplete.CompletionFinder(
        parser("netready", finished),
        always_complete_options=False,
        default_completer=_ValueCompleter(),
        append_space=False,
    )
    before = "".join(f"{shlex.quote(word)} " for word in finished)
    for line in itertools.takewhile(bool, (finder.rl_complete(before + begun, n) for n in itertools.count())):
        print(str(line).removeprefix(before))
    print(_NO_FILES)
    return 0
