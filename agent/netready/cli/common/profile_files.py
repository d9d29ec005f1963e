"""Loads the profiles that a command line names. Unlike the agent, it stops at a bad one."""

import os
from collections.abc import Iterable, Sequence

from netready.engine.catalog import DropIn, assemble
from netready.engine.formats import Profile
from netready.host.config_maps import is_profile_name
from netready.util import yamlfile
from netready.util.errors import UserError


def yaml_files(paths: Iterable[str]) -> list[str]:
    """Each directory gives way to its YAML files, as the agent would pick them."""
    found: list[str] = []
    for path in paths:
        if not os.path.isdir(path):
            found.append(path)
            continue
        names = sorted(filter(is_profile_name, os.listdir(path)))
        if not names:
            raise UserError(f"{path}: it holds no .yaml file")
        found += [os.path.join(path, name) for name in names]
    return list(dict.fromkeys(found))


def load(paths: Iterable[str], beside: Sequence[DropIn] = ()) -> list[DropIn]:
    """`beside` are profiles that these may extend or require."""
    contents = {path: yamlfile.read(path) for path in yaml_files(paths)}
    loaded = [DropIn(path, False, yamlfile.load(data, Profile, path)) for path, data in contents.items()]
    for problem in assemble([*beside, *loaded]).problems:
        if problem.source in contents:
            raise UserError(
                yamlfile.Lines(contents[problem.source]).added_to(problem.message, problem.source)
            )
    return loaded
