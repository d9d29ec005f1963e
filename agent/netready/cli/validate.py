"""netready validate"""

import json
import sys
from argparse import Namespace
from collections.abc import Mapping
from fnmatch import fnmatchcase

from netready.engine.catalog import DropIn, assemble
from netready.engine.formats import Profile, Settings
from netready.model import Json
from netready.profiles import document
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import printable

EXIT_INVALID = 2
_PROFILE_KEYS = {"apiversion", "kind", "match", "extends", "name"}


def main(arguments: Namespace) -> int:
    loaded: dict[str, Settings | Profile] = {}
    errors: dict[str, list[str]] = {path: [] for path in arguments.files}
    for path in arguments.files:
        try:
            loaded[path] = _load(path)
        except UserError as error:
            errors[path].append(str(error))
    # Together, as one may extend or require another.
    available = assemble(
        [DropIn(path, False, found) for path, found in loaded.items() if isinstance(found, Profile)]
    )
    for problem in available.problems:
        errors[problem.source].append(problem.message)
    results: list[Json] = [
        {
            "file": path,
            "kind": type(loaded[path]).__name__.replace("Settings", "Config") if path in loaded else None,
            "valid": not errors[path],
            "errors": errors[path],
            "warnings": _warnings(path, found, available.profiles)
            if isinstance(found := loaded.get(path), Settings)
            else [],
        }
        for path in errors
    ]
    if arguments.output == "json":
        print(json.dumps({"schemaVersion": 1, "files": results}, indent=2))
    else:
        _print(results)
    return EXIT_INVALID if any(errors.values()) else 0


def _load(path: str) -> Settings | Profile:
    content = yamlfile.parse(yamlfile.read(path), path)
    is_profile = isinstance(content, dict) and (
        _PROFILE_KEYS & {str(key).lower() for key in content} or isinstance(content.get("probes"), list)
    )
    return (
        yamlfile.convert(content, Profile, path) if is_profile else yamlfile.convert(content, Settings, path)
    )


def _warnings(path: str, settings: Settings, profiles: Mapping[str, document.Profile]) -> list[str]:
    """Only warnings, since a name may be that of a drop-in which is not at hand."""
    probes = [f"{profile.name}/{probe.name}" for profile in profiles.values() for probe in profile.probes]
    known = [*probes, *(f"{name}-ipv6" for name in probes), *profiles]
    elsewhere = (*settings.probes.plugins, "network.", "canary")
    chosen = () if settings.cni.profiles == "auto" else settings.cni.profiles
    lists = (
        ("probes.disable", settings.probes.disable),
        ("probes.warnOnly", settings.probes.warn_only),
        ("cni.profiles", chosen),
    )
    if settings == Settings():
        return [printable(f"{path}: it changes no default, and is not a profile")]
    return [
        printable(
            f"{path}: {key}: nothing built in is named {name}; "
            f"{yamlfile.suggestion(name, known, only_close=True)}".rstrip("; ")
        )
        for key, patterns in lists
        for name in patterns
        if not name.startswith(elsewhere) and not any(fnmatchcase(one, name) for one in known)
    ]


def _print(results: list[Json]) -> None:
    for result in results:
        for error in result["errors"]:
            print(error, file=sys.stderr)
        for warning in result["warnings"]:
            print(f"warning: {warning}", file=sys.stderr)
        if result["valid"]:
            print(printable(f"{result['file']}: a valid {result['kind'].lower()}"))
