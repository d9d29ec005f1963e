"""netready test"""

import os
from argparse import Namespace
from pathlib import Path

from netready.cases import suite, views
from netready.cli.common import profile_files
from netready.cli.common.output import show
from netready.engine.catalog import DropIn, built_in
from netready.util import yamlfile
from netready.util.errors import UserError

EXIT_DIFFERENT = 1


def main(arguments: Namespace) -> int:
    try:
        owner, drop_ins = _profiles(arguments.profile, arguments.probe_dir)
        paths = profile_files.yaml_files(arguments.cases)
        tested = [one for path in paths for one in suite.run(path, owner, drop_ins)]
    except UserError as error:
        _write(arguments.junit, views.error_as_junit(str(error)))
        raise
    _write(arguments.junit, views.as_junit(tested, owner))
    show(views.as_json(tested, owner), views.lines(tested, owner, arguments.verbose), arguments.output)
    return EXIT_DIFFERENT if any(one.differences for one in tested) else 0


def _profiles(named: str, directories: list[str]) -> tuple[str, list[DropIn]]:
    """The name that the tested profile's probes go by, and every profile that is not built in."""
    others = profile_files.yaml_files(directories)
    if os.path.exists(named) and not os.path.isdir(named):
        # Of two profiles with one name, the later wins.
        drop_ins = profile_files.load([*(path for path in others if path != named), named])
        profile = drop_ins[-1].profile
        assert profile
        return profile.extends or profile.name, drop_ins
    if named not in built_in():
        hint = yamlfile.suggestion(named, built_in(), only_close=True)
        raise UserError(
            f"{named}: neither a profile's file nor a built-in profile; {hint}".removesuffix("; ")
        )
    return named, profile_files.load(others)


def _write(path: str | None, report: bytes) -> None:
    if path:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(report)
