"""The checks of the chart's values that values.schema.json cannot hold.

A JSON schema cannot compare two values, and Helm's message for a failed `not` names no cause. So the rules
about reserved names and paths stand in reserved.yaml, which a template and this module both apply. The
others relate values to each other, and repeat a template's `fail` for use without Helm.
tests/chart/test_validate.py compares the two.
"""

import operator
import posixpath
import re
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from netready.commands import run
from netready.commands.chart import chart
from netready.model import Json
from netready.profiles.settings import Settings
from netready.report import scheduling
from netready.util.yamlfile import suggestion


def errors(values: Json, settings: Settings) -> Iterator[str]:
    """Yields a message for each broken rule. The values must already have passed the schema."""
    for rule in (_reserved, _ports, _rescue, _host_mounts, _extra_args, _extra_volumes, _extra_mounts):
        yield from rule(values)
    yield from _startup_taint(values, settings)
    yield from _runtime_classes(values, settings)


def _ports(values: Json) -> Iterator[str]:
    has_trials = values["trial"]["enabled"] and not values["dryRun"]
    canary, metrics = values["canary"], values["metrics"]
    if metrics["enabled"] and metrics["port"] == values["listen"]["port"]:
        yield "listen.port and metrics.port must differ"
    if (canary["enabled"] or has_trials) and canary["port"] == canary["agentPort"]:
        yield "canary.port and canary.agentPort must differ"


def _rescue(values: Json) -> Iterator[str]:
    if (values["rescue"]["stuckPods"] or values["rescue"]["runningPods"]) and not values["controller"][
        "enabled"
    ]:
        yield "rescue needs controller.enabled, because the controller evicts the pods"
    if values["rescue"]["runningPods"] and not values["canary"]["enabled"]:
        yield "rescue.runningPods needs canary.enabled, because only packets can prove that pods are cut off"


def _host_path(path: str) -> str:
    return re.sub("^/var/run(?=/|$)", "/run", posixpath.normpath("/" + path.lstrip("/")))


_RELATIONS: dict[str, Callable[[str, str], bool]] = {
    "equals": operator.eq,
    "abbreviates": lambda value, entry: value.startswith("--") and entry.startswith(value.partition("=")[0]),
    "liesIn": lambda value, entry: PurePosixPath(value).is_relative_to(entry),
    "contains": lambda value, entry: PurePosixPath(entry).is_relative_to(value),
}


def _reserved(values: Json) -> Iterator[str]:
    reserved = chart()["reserved"]
    for rule in reserved["rules"]:
        entries: dict[str, str] = {}
        for listed in map(reserved.get, rule["lists"]):
            entries |= listed if isinstance(listed, dict) else dict.fromkeys(listed, "")
        for key in rule["values"]:
            for given in _values_at(values, key.split(".")):
                value = _host_path(given) if given.startswith("/") else given
                if entry := next((entry for entry in entries if _RELATIONS[rule["if"]](value, entry)), None):
                    yield f"{key}: " + rule["message"].format(
                        value=value, entry=entry, instead=entries[entry]
                    )


def _values_at(found: Any, steps: list[str]) -> list[str]:
    """Returns what stands at a key, which may pass through lists."""
    if isinstance(found, list):
        return [value for item in found for value in _values_at(item, steps)]
    return _values_at(found.get(steps[0], []), steps[1:]) if steps else [found]


def _host_mounts(values: Json) -> Iterator[str]:
    platforms, wanted = chart()["platforms"], values["hostMounts"]
    preset = platforms["presets"][values["preset"]]
    paths = [
        *preset["paths"],
        *platforms["common"],
        *(preset["runtimeConfig"] if wanted["runtimeConfig"] else ()),
    ]
    paths += [platforms["daemons"][name] for name in (*preset.get("daemons", ()), *wanted["daemons"])]
    for dropped in wanted["drop"]:
        if _host_path(dropped) not in paths:
            yield f"hostMounts.drop: {dropped} is not one of the mounts: {', '.join(paths)}"
        paths = [path for path in paths if path != _host_path(dropped)]


def _extra_args(values: Json) -> Iterator[str]:
    # An unknown flag keeps the agent from starting. Helm cannot check for one, as it does not know the flags.
    parser = ArgumentParser(add_help=False)
    run.add_arguments(parser)
    known = re.findall(r"--[a-z-]+", parser.format_usage())
    for given in (argument.partition("=")[0] for argument in values.get("extraArgs", ())):
        if given.startswith("-") and not any(flag.startswith(given) for flag in known):
            yield f"extraArgs: the agent has no flag {given}; {suggestion(given, known)}"


def _extra_volumes(values: Json) -> Iterator[str]:
    taken: set[str] = set()
    for volume in values.get("extraVolumes", ()):
        if volume["name"] in taken:
            yield f"extraVolumes: the name {volume['name']} is taken"
        taken.add(volume["name"])


def _extra_mounts(values: Json) -> Iterator[str]:
    volumes = {volume["name"]: volume for volume in values.get("extraVolumes", ())}
    for mount in values.get("extraVolumeMounts", ()):
        name = mount["name"]
        if name not in volumes:
            yield f"extraVolumeMounts: {name} is not one of extraVolumes"
        elif "hostPath" in volumes[name] and not mount.get("readOnly", True):
            yield f"extraVolumeMounts: {name} is a host path, which is mounted read-only"


def _startup_taint(values: Json, settings: Settings) -> Iterator[str]:
    wanted = values["implicitTolerations"]
    if not (wanted["enabled"] and wanted["newNodes"]) or values["dryRun"]:
        return
    key = wanted["startupKey"]
    if key not in settings.taints.all_startup_keys:
        yield f"implicitTolerations.startupKey: nothing would lift {key}; add it to config.taints.startupKeys"
    elif not scheduling.tolerates_no_schedule(values, key):
        yield f"tolerations: the agent must tolerate {key}, or it cannot get to a new node to lift it"


def _runtime_classes(values: Json, settings: Settings) -> Iterator[str]:
    classes = [re.sub("[_.]", "-", network.name.lower()) for network in settings.networks]
    for name in sorted(set(classes)) if values["runtimeClasses"]["enabled"] else ():
        if classes.count(name) > 1:
            yield f"runtimeClasses: two of config.networks would both have the class netready-network-{name}"
