"""`netready validate` checks configs, profiles, case files and the chart's values, without a cluster."""

import fnmatch
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from netready.commands.chart import chart, merged_values, rules, schema_errors
from netready.commands.shared import flags
from netready.engine.catalog import DropIn, assemble, built_in, refusals_if_labelled
from netready.engine.formats import ProfileFormat, SettingsFormat
from netready.engine.steps import POD_PROBES
from netready.host.config_maps import MAX_BYTES, SOURCE, TOO_LARGE, files_of, is_profile_name
from netready.model import Json, is_windows
from netready.names import PROFILE_SELECTOR
from netready.profiles import document
from netready.replay.cases import layers
from netready.replay.cases.document import Cases
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import printable

DESCRIPTION = (
    "It needs neither Helm nor a cluster. It checks values against the chart of its own release, including "
    "what Helm does not check: `profiles`, `extraArgs`, and how the keys of `config` combine. It cannot "
    "tell which APIs your cluster serves, and does not check Kubernetes fields such as `affinity`."
)

EXIT_INVALID = 2
_PROFILE_KEYS = {"apiversion", "kind", "match", "extends", "name"}
_KIND_NAMES = {
    "Config": "config",
    "Profile": "profile",
    "Values": "set of values",
    "Cases": "case file",
    "ConfigMap": "ConfigMap of profiles",
}


class _ManifestMetadata(msgspec.Struct):
    labels: dict[str, str] = {}


class _ConfigMap(msgspec.Struct):
    metadata: _ManifestMetadata
    data: dict[str, str] = {}


@dataclass
class _Checked:
    """Holds the result for one file, or for several values files that are laid over each other."""

    source: str
    kind: str | None = None
    settings: SettingsFormat | None = None
    # Each profile is keyed by its file and its place in that file, as an error message names them.
    profiles: dict[str, ProfileFormat] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    # `labelled` says that the profiles will reach the agent in a ConfigMap labelled netready/profile=true,
    # for which stricter rules apply.
    labelled: bool = False
    size: int = 0
    # Errors get line numbers only if the source is a single file that could be parsed.
    lines: yamlfile.Lines | None = None

    def located(self, error: str) -> str:
        return self.lines.added_to(printable(error), self.source) if self.lines else error


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_output(parser)
    parser.add_argument("files", nargs="*", metavar="FILE")
    parser.add_argument(
        "--labelled", action="store_true", help="hold profiles to what a labelled ConfigMap may do"
    )
    parser.add_argument(
        "-f",
        "--values",
        action="append",
        default=[],
        metavar="FILE",
        help="values for the chart; several are laid over each other, as by helm",
    )


def main(arguments: Namespace) -> int:
    if not arguments.files and not arguments.values:
        raise UserError("name a file to check")
    checked = [_file(path) for path in dict.fromkeys(arguments.files)]
    if arguments.values:
        checked.append(_values_files(arguments.values))
    # Profile files and ConfigMaps are checked together, as they may extend or require each other. The
    # profiles in each set of Helm values are added separately, because each set describes a different
    # cluster.
    loose = [item for item in checked if item.kind in ("Profile", "ConfigMap")]
    for item in loose:
        item.labelled |= arguments.labelled
        if item.labelled and item.kind == "Profile" and item.size > MAX_BYTES:
            item.errors.append(f"{item.source}: {TOO_LARGE}")
    common = _assemble([], loose)
    results: list[Json] = []
    for item in checked:
        available = _assemble(loose, [item]) if item.kind == "Values" else common
        results.append(
            {
                "file": item.source,
                "kind": item.kind,
                "valid": not item.errors,
                "errors": [printable(item.located(error)) for error in item.errors],
                "warnings": [printable(warning) for warning in _warnings(item, available)],
            }
        )
    if arguments.output == "json":
        print(json.dumps({"schemaVersion": 1, "files": results}, indent=2))
    else:
        _print(results)
    return EXIT_INVALID if any(item.errors for item in checked) else 0


def _file(path: str) -> _Checked:
    try:
        data = yamlfile.read(path)
        content = yamlfile.parse(data, path)
    except UserError as error:
        return _Checked(path, errors=[str(error)])
    try:
        found = _by_kind(path, content)
    except UserError as error:
        found = _Checked(path, errors=[str(error)])
    found.lines = yamlfile.Lines(data)
    found.size = len(data)
    return found


def _by_kind(path: str, content: object) -> _Checked:
    keys = content if isinstance(content, dict) else {}
    if "cases" in keys or keys.get("kind") == "Cases":
        layers.of_each_case(yamlfile.convert(content, Cases, path), path)
        return _Checked(path, "Cases")
    if keys.get("kind") == "ConfigMap":
        return _config_map(path, keys)
    if _PROFILE_KEYS & {str(key).lower() for key in keys} or isinstance(keys.get("probes"), list):
        return _Checked(path, "Profile", profiles={path: yamlfile.convert(content, ProfileFormat, path)})
    if keys.keys() & chart()["schema"]["properties"].keys():
        return _values(path, [keys])
    return _Checked(path, "Config", yamlfile.convert(content, SettingsFormat, path))


def _config_map(path: str, manifest: Json) -> _Checked:
    try:
        parts = msgspec.convert(manifest, _ConfigMap)
    except msgspec.ValidationError as error:
        raise UserError(f"{path}: {error}") from error
    label, _, value = PROFILE_SELECTOR.partition("=")
    found = _Checked(path, "ConfigMap", labelled=parts.metadata.labels.get(label) == value)
    keys = sorted(filter(is_profile_name, parts.data))
    if not keys:
        found.errors.append(f"{path}: data: holds no profile, as no key ends in .yaml")
    for key, file in zip(keys, files_of("", parts.data) if found.labelled else (), strict=False):
        found.errors += [f"{path}: data.{key}: {file.error}"] if file.error else []
    for key in keys:
        where = f"{path}: data.{key}"
        try:
            found.profiles[where] = yamlfile.load(
                parts.data[key].encode(errors="replace"), ProfileFormat, where
            )
        except UserError as error:
            found.errors.append(str(error))
    return found


def _values_files(paths: list[str]) -> _Checked:
    source, documents = " + ".join(paths), []
    try:
        for path in paths:
            documents.append(yamlfile.parse(yamlfile.read(path), path))
            if not isinstance(documents[-1], dict):
                raise UserError(f"{path}: expected a mapping of the chart's values")
    except UserError as error:
        return _Checked(source, errors=[str(error)])
    return _values(source, documents)


def _values(source: str, documents: list[Json]) -> _Checked:
    found, merged = _Checked(source, "Values"), merged_values(documents)
    try:
        found.settings = yamlfile.convert(merged.get("config", {}), SettingsFormat, f"{source}: config")
    except UserError as error:
        # The agent's own error is clearer than the schema's, so the schema is not shown the bad config.
        found.errors.append(str(error))
        merged["config"] = {}
    errors = schema_errors(merged)
    found.errors += [f"{source}: {error}" for error in errors]
    if found.settings and not errors:
        found.errors += [f"{source}: {error}" for error in rules.errors(merged, found.settings)]
    for name, profile in () if errors else merged.get("profiles", {}).items():
        where = f"{source}: profiles.{name}"
        head = {"apiVersion": "netready/v1", "kind": "Profile", "name": name}
        try:
            found.profiles[where] = yamlfile.convert(head | profile, ProfileFormat, where)
        except UserError as error:
            found.errors.append(str(error))
    return found


def _assemble(beside: list[_Checked], judged: list[_Checked]) -> Mapping[str, document.Profile]:
    """Returns the profiles, combined as an agent would. Errors are added to the items of `judged`."""
    drop_ins = []
    for item in (*beside, *judged):
        for where, profile in item.profiles.items():
            # Every reason to refuse the profile is listed here, whereas the agent's status gives only the
            # first.
            if causes := refusals_if_labelled(profile) if item.labelled else []:
                item.errors += [f"{where}: {cause}" for cause in causes if item in judged]
            else:
                drop_ins.append(DropIn(SOURCE * item.labelled + where, False, profile))
    available = assemble(drop_ins)
    for item in judged:
        prefix = SOURCE * item.labelled
        own = (
            problem for problem in available.problems if problem.source.removeprefix(prefix) in item.profiles
        )
        item.errors += [problem.message.removeprefix(prefix) for problem in own]
    return available.profiles


def _warnings(found: _Checked, profiles: Mapping[str, document.Profile]) -> Iterator[str]:
    if found.kind == "Profile" and not found.labelled and not found.errors:
        for cause in refusals_if_labelled(found.profiles[found.source])[:1]:
            yield found.located(f"{found.source}: {cause}")
    settings = found.settings
    if not settings:
        return
    if found.kind == "Config" and settings == SettingsFormat():
        yield f"{found.source}: it changes no default, and is not a profile"
    source = f"{found.source}: config" if found.kind == "Values" else found.source
    everywhere = list(_unknown_names(settings, profiles))
    yield from (f"{source}: {warning}" for warning in everywhere)
    for index, pool in enumerate(settings.pools):
        if is_windows(pool.node_selector):
            # A Windows pool is checked without the config's top-level probe names, which are meant for Linux
            # nodes and have been checked already.
            alone = replace(SettingsFormat(), pools=(pool,)).for_labels(pool.node_selector)
            in_pool = _unknown_names(alone, built_in("windows"))
        else:
            in_pool = _unknown_names(
                replace(settings, pools=(pool,)).for_labels(pool.node_selector), profiles
            )
        yield from (f"{source}: pools[{index}].{warning}" for warning in in_pool if warning not in everywhere)
    taints = settings.taints
    only_in_pools = not taints.enabled and any(pool.taints.enabled for pool in settings.pools)
    if only_in_pools and taints.budget_share not in (None, 100):
        yield (
            f"{source}: taints.budget: {taints.budget} is a share of all nodes, so it may let a whole pool "
            "be tainted; give a count while only some pools have taints"
        )


def _unknown_names(settings: SettingsFormat, profiles: Mapping[str, document.Profile]) -> Iterator[str]:
    """Yields a warning for each probe or profile that the settings name and that is not known.

    An unknown name is only a warning, since it may belong to a drop-in profile that was not given.
    """
    probes = [f"{profile.name}/{probe.name}" for profile in profiles.values() for probe in profile.probes]
    known = [*probes, *(f"{name}-ipv6" for name in probes), *profiles, *POD_PROBES, "canary", "trial"]
    elsewhere = (*settings.probes.plugins, "network.")
    lists = {
        "probes.disable": settings.probes.disable,
        "probes.warnOnly": settings.probes.warn_only,
        "cni.profiles": () if settings.cni.profiles == "auto" else settings.cni.profiles,
    }
    for key, patterns in lists.items():
        for name in patterns:
            if not name.startswith(elsewhere) and not fnmatch.filter(known, name):
                hint = yamlfile.suggestion(name, known, only_close=True)
                yield f"{key}: nothing built in is named {name}; {hint}".rstrip("; ")


def _print(results: list[Json]) -> None:
    for result in results:
        for error in result["errors"]:
            print(error, file=sys.stderr)
        for warning in result["warnings"]:
            print(f"warning: {warning}", file=sys.stderr)
        if result["valid"]:
            print(printable(f"{result['file']}: a valid {_KIND_NAMES[result['kind']]}"))
