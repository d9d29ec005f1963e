"""The commands that work on files."""

from netready.commands.shared.flags import Declare, directory, lists_probes, not_empty, prints_a_report


def declare(command: Declare) -> None:
    add = command(
        "validate",
        "check config files, profiles, their ConfigMaps and the chart's values; exit 2 if one is invalid",
        prints_a_report,
    ).add_argument
    add("files", nargs="*", metavar="FILE")
    add("--labelled", action="store_true", help="hold profiles to what a labelled ConfigMap may do")
    add(
        "-f",
        "--values",
        action="append",
        default=[],
        metavar="FILE",
        help="values for the chart; several are laid over each other, as by helm",
    )

    summary = "run a profile on described nodes; exit 1 if a result differs, 2 if a file is invalid"
    add = command("test", summary, prints_a_report, lists_probes).add_argument
    add("profile", type=not_empty, metavar="PROFILE", help="a file, or the name of a built-in profile")
    add("cases", nargs="+", type=not_empty, metavar="CASES", help="case files, or directories of them")
    add(
        "--probe-dir",
        type=directory,
        action="append",
        default=[],
        metavar="DIR",
        help="other profiles that it needs; may be repeated",
    )
    add("--junit", type=not_empty, metavar="FILE", help="also write the results as JUnit XML")

    add = command("schema", "print a JSON Schema, for editors").add_argument
    add("kind", choices=("config", "profile", "case"))
