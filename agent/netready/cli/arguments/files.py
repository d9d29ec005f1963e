"""The commands that work on files."""

from netready.cli.arguments.shared import (
    Declare,
    prints_a_report,
)


def declare(command: Declare) -> None:
    add = command(
        "validate",
        "check config files, profiles and the chart's values; exit 2 if one is invalid",
        prints_a_report,
    ).add_argument
    add("files", nargs="*", metavar="FILE")
    add(
        "-f",
        "--values",
        action="append",
        default=[],
        metavar="FILE",
        help="values for the chart; several are laid over each other, as by helm",
    )

    command("schema", "print a JSON Schema, for editors").add_argument("kind", choices=("config", "profile"))
