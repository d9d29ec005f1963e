"""Every command's flags."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from netready.commands.arguments import files, fleet, one_node, processes
from netready.commands.arguments.details import DETAILS
from netready.commands.shared.flags import kubectl_flags
from netready.util.text import printable
from netready.version import __version__


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Only help needs the terminal's width. To ask for it loads shutil and its compressors, for 0.5 MiB.
        super().__init__(**options, formatter_class=partial(argparse.HelpFormatter, width=80))

    def format_help(self) -> str:
        self.formatter_class = argparse.HelpFormatter
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")


def parser(program: str) -> argparse.ArgumentParser:
    root = _Parser(prog=program, description="Keeps pods off Kubernetes nodes whose network is broken.")
    root.add_argument("--version", action="version", version=f"netready {__version__}")
    kubectl_flags(root, default=None)
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, *groups: Callable[[argparse.ArgumentParser], None]
    ) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}. {DETAILS.get(name, '')}".strip()
        made = commands.add_parser(name, help=summary, description=description)
        for group in groups:
            group(made)
        return made

    for family in (one_node, fleet, files, processes):
        family.declare(command)
    add = command("completion", "print a script that completes commands, flags and node names").add_argument
    add("shell", choices=("bash", "zsh", "fish"))
    return root
