"""The table of commands, and the parser that is built from it.

A command is the module of its name. That module has `add_arguments(parser)`, `main(arguments)` and, if --help
should say more than the summary, a `DESCRIPTION`.
Only the chosen command is imported, which keeps the pods small.
"""

import importlib
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import NoReturn

from netready.commands.shared.flags import add_kubectl_flags
from netready.util.text import printable
from netready.version import __version__

# --help and the manual list the commands in this order, under these tasks.
GROUPS = {
    "Find a fault in the cluster": {
        "nodes": "show the fleet at a glance",
        "explain": "say why a node is gated or a pod is Pending",
        "status": "show a running agent's report",
        "open": "show an agent's page in the browser",
        "trial": "try a node with a fresh pod; exit 0 if it works, 1 if not, 3 if the trial proves nothing",
        "bundle": "write one redacted archive for a support case; exit 3 if not all could be read",
    },
    "Act on a broken node": {
        "override": "lift netready's taints from nodes for a while",
        "release": "evict the pods that a broken node holds up, so that their controllers make others",
    },
    "Examine the machine that you are on": {
        "check": "judge this machine once; exit 0 if ready, 1 if not, 2 for bad usage, 3 if unknown",
        "profiles": "list the profiles and their probes, and why each does or does not apply to this machine",
        "snapshot": "print all that the probes read, for `check --from` on any machine",
    },
    "Install and remove": {
        "preflight": (
            "find what would clash with the taints, and test that the agents are confined; exit 1 for a "
            "problem, 3 if not all could be checked"
        ),
        "cleanup": "remove all that netready left on Nodes, after uninstalling",
        "completion": "print a script that completes commands, flags and node names",
    },
    "Write a config or a profile": {
        "validate": (
            "check config files, profiles, their ConfigMaps and the chart's values; exit 2 if one is invalid"
        ),
        "test": "run a profile on described nodes; exit 1 if a result differs, 2 if a file is invalid",
        "schema": "print a JSON Schema, for editors",
    },
    "What the chart runs in its pods": {
        "run": "run the agent",
        "controller": "run the controller, which does what no agent can do for its own node",
        "canary": "run in a canary or trial pod, and test the pod network for the node's agent",
    },
}
SUMMARIES = {name: summary for group in GROUPS.values() for name, summary in group.items()}


class _OneLineErrorParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")


class _RootParser(_OneLineErrorParser):
    def format_help(self) -> str:
        """Lists the commands by task.

        argparse can group arguments but not subcommands. So the text comes from a second parser, which parses
        nothing and has each command as an argument.
        """
        page = ArgumentParser(
            self.prog,
            usage="%(prog)s [OPTION ...] COMMAND ...",
            description="Keeps pods off Kubernetes nodes whose network is broken. "
            "For a command's own flags, run `%(prog)s COMMAND --help`.",
            add_help=False,
        )
        for task, summaries in GROUPS.items():
            group = page.add_argument_group(task)
            for name, summary in summaries.items():
                group.add_argument(name, help=summary)
        _add_root_flags(page)
        return page.format_help()


def _add_root_flags(root: ArgumentParser) -> None:
    # argparse would print its own group of options above the commands.
    options = root.add_argument_group("options")
    options.add_argument("-h", "--help", action="help", help="show this help message and exit")
    options.add_argument("--version", action="version", version=f"netready {__version__}")
    add_kubectl_flags(root, default=None)


def module_of(command: str) -> ModuleType:
    return importlib.import_module(f"netready.commands.{command}")


def parser(program: str, load: Collection[str] = SUMMARIES.keys()) -> ArgumentParser:
    """Returns a parser that knows every command's name, and the flags of the commands in `load`."""
    root = _RootParser(program, add_help=False)
    _add_root_flags(root)
    commands = root.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=_OneLineErrorParser
    )
    for name, summary in SUMMARIES.items():
        command = commands.add_parser(name, help=summary, add_help=name in load)
        if name in load:
            module = module_of(name)
            details = getattr(module, "DESCRIPTION", "")
            command.description = f"{summary[0].upper()}{summary[1:]}. {details}".strip()
            module.add_arguments(command)
    return root


def parse(program: str, words: Sequence[str] | None) -> Namespace:
    """Parses the command line in two passes: the first finds the command, and the second reads its flags."""
    chosen, _ = parser(program, load=()).parse_known_args(words)
    return parser(program, load=[chosen.command]).parse_args(words)
