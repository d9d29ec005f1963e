"""The commands that work on files."""

from netready.cli.arguments.shared import (
    Declare,
    prints_a_report,
)


def declare(command: Declare) -> None:
    add = command(
        "validate", "check config files and profiles; exit 2 if one is invalid", prints_a_report
    ).add_argument
    add("files", nargs="+", metavar="FILE")

    command("schema", "print a JSON Schema, for editors").add_argument("kind", choices=("config", "profile"))
