"""Loads the chart's data, lays values over its defaults as Helm does, and checks them against its schema."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft7Validator, ValidationError

from netready.commands.schema import schema
from netready.model import Json
from netready.util.yamlfile import suggestion

_NO_VALUE_ERROR = "has no value; give it one, or take the key out"
_TYPES = {
    "object": "a mapping",
    "array": "a list",
    "string": "a string",
    "integer": "a whole number",
    "boolean": "true or false",
    "null": "nothing",
}


@cache
def chart() -> Json:
    """Loads the copy of the chart's schema and data files that scripts/render-manifests makes."""
    found: Json = json.loads(Path(__file__).with_name("chart.json").read_bytes())
    return found


def merged_values(documents: Iterable[Json]) -> Json:
    given: Json = {}
    for document in documents:
        given = _laid_over(given, _as_json(document))
    return dict(_with_defaults(given, chart()["defaults"]))


def _as_json(value: Any) -> Any:
    """Converts parsed YAML as Helm does, which reads every key and every date as a string."""
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def _laid_over(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _laid_over(base.get(key), value) for key, value in changes.items()}


def _with_defaults(given: Any, defaults: Any) -> Any:
    """Fills in the defaults as Helm does, where a null deletes a key that has a default."""
    if not (isinstance(given, dict) and isinstance(defaults, dict)):
        return given
    found = defaults | {key: _with_defaults(value, defaults.get(key)) for key, value in given.items()}
    return {key: value for key, value in found.items() if value is not None or key not in defaults}


def schema_errors(values: Json) -> list[str]:
    # Errors quote a rule's description as what was expected. The config's descriptions explain its keys
    # instead, so they are removed.
    config = json.loads(json.dumps(schema("config")), object_hook=_undescribed)
    whole = chart()["schema"]
    definitions = whole["definitions"] | {"config": {"$ref": config["$ref"]}}
    validator = Draft7Validator(whole | {"definitions": definitions, "$defs": config["$defs"]})
    return sorted({text for error in validator.iter_errors(values) for text in _in_words(error)})


def _undescribed(part: Json) -> Json:
    return {key: value for key, value in part.items() if key != "description"}


def _in_words(error: ValidationError) -> Iterator[str]:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    rules: Any = error.schema
    given: Any = error.instance
    if error.validator == "additionalProperties":
        for key in given.keys() - rules["properties"].keys():
            is_setting = not path and key in schema("config")["$defs"]["Settings"]["properties"]
            hint = "it belongs under config" if is_setting else suggestion(key, rules["properties"])
            yield f"{path}.{key}: unknown key; {hint}".removeprefix(".")
    elif error.validator == "required":
        for key in set(rules["required"]) - given.keys():
            yield f"{path}.{key}: {_NO_VALUE_ERROR}".removeprefix(".")
    else:
        yield f"{path}: {_cause(error, rules, given)}".removeprefix(".")


def _is_literal(text: str, types: list[str]) -> bool:
    return ("integer" in types and text.isdecimal()) or ("boolean" in types and text in ("true", "false"))


def _cause(error: ValidationError, rules: Json, given: Any) -> str:
    if given is None:
        return _NO_VALUE_ERROR
    if error.validator == "type":
        wanted = [rules["type"]] if isinstance(rules["type"], str) else rules["type"]
        hint = "; put quotes around it" if "string" in wanted and isinstance(given, int | float) else ""
        hint = "; take the quotes off" if isinstance(given, str) and _is_literal(given, wanted) else hint
        return f"expected {' or '.join(_TYPES.get(kind, kind) for kind in wanted)}{hint}"
    if error.validator in ("const", "enum") and "description" in rules:
        return f"must be {rules['description']}"
    if error.validator == "enum":
        return f"{given!r:.80} is not known; {suggestion(str(given), rules['enum'])}"
    if error.validator in ("pattern", "not") and "description" in rules:
        return f"{given!r:.80} is not {rules['description']}"
    if error.validator == "anyOf":
        return f"Helm does not take {given!r:.80} here; write it in lower case and with no space"
    return str(error.message)[:200]
