"""`netready schema` prints the JSON schema of a config, a profile or a case file."""

import inspect
import json
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import msgspec

from netready.engine.formats import ProfileFormat, SettingsFormat
from netready.model import Json
from netready.probes.registry import BUILTINS
from netready.replay.cases.document import Cases
from netready.util.timetext import DURATION_PATTERN

KINDS: dict[str, type] = {"config": SettingsFormat, "profile": ProfileFormat, "case": Cases}

# msgspec names each definition after its class. This maps those names to the published schemas' names.
_TITLES = {
    "ProfileFormat": "Profile",
    "ProbeFormat": "Probe",
    "SettingsFormat": "Settings",
    "NetworkSettingsFormat": "NetworkSettings",
    "GivenNode": "NodeObject",
    "GivenNeighbour": "NeighbourEntry",
}
_LINK = re.compile(r"\[([^\[\]]+)\]\([\w.#/-]+\)")


def schema(kind: str) -> Json:
    """Returns the schema without the links in its descriptions, which work only inside docs/."""

    def unlinked(part: Json) -> Json:
        if isinstance(part.get("description"), str):
            part["description"] = _LINK.sub(r"\1", part["description"])
        return part

    return dict(json.loads(json.dumps(described(kind)), object_hook=unlinked))


def described(kind: str) -> Json:
    """Returns the schema with its descriptions in Markdown, as they are written on the types."""
    duration = {"anyOf": [{"type": "string", "pattern": DURATION_PATTERN}, {"const": 0}]}
    text = json.dumps(msgspec.json.schema(KINDS[kind], schema_hook=lambda _: dict(duration)))
    generated = json.loads(re.sub(rf"\b({'|'.join(_TITLES)})\b", lambda name: _TITLES[name[0]], text))
    definitions = generated["$defs"]
    for definition in definitions.values():
        if "description" in definition:
            definition["description"] = unwrapped(definition["description"])
        if builtin := definition.get("properties", {}).get("builtin"):
            (names,) = (option for option in builtin["anyOf"] if "enum" in option)
            names["enumDescriptions"] = [unwrapped(BUILTINS[name].__doc__ or "") for name in names["enum"]]
    if "Pool" in definitions:
        _describe_like(definitions["Pool"], definitions["Settings"], definitions)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"netready {kind}",
        **generated,
    }


def unwrapped(docstring: str) -> str:
    return re.sub(r"(?<!\n)\n(?!\n)", " ", inspect.cleandoc(docstring))


def references(part: Json) -> Iterator[str]:
    """Yields the names of the definitions that a property can hold."""
    if "$ref" in part:
        yield part["$ref"].rpartition("/")[2]
    for inner in (*part.get("anyOf", ()), part.get("items"), part.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from references(inner)


def _describe_like(override: Json, original: Json, definitions: Json) -> None:
    """Copies the descriptions of the config's top-level keys to the keys of a pool that override them."""
    for key, own in override["properties"].items():
        if theirs := original["properties"].get(key):
            own["description"] = theirs["description"]
            for inner, outer in zip(references(own), references(theirs), strict=True):
                _describe_like(definitions[inner], definitions[outer], definitions)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", choices=tuple(KINDS))


def main(arguments: Namespace) -> int:
    print(json.dumps(schema(arguments.kind), indent=1))
    return 0
