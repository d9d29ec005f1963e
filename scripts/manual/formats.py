"""The formats of a profile, a case and the config, and the Python API, from the descriptions on the types."""

import enum
import inspect
import re
import typing

import msgspec

import netready
from manual.markdown import codes, page, table
from netready import testing
from netready.commands.schema import described, references, unwrapped
from netready.probes.registry import BUILTINS, KINDS
from netready.profiles.settings import Settings
from netready.util.timetext import DURATION_PATTERN

_SOURCE = "the descriptions in the source"
_PROFILE_HEAD = """\
# Profile reference

Every key of a [profile](#profile), the [kinds of probe](#kinds), the [builtins](#builtins) and the
[Python API](#python-api). [vendors.md](vendors.md) is the guide, and has the [facts](vendors.md#facts) and
the [limits](vendors.md#limits). [schemas/profile.json](schemas/profile.json) is a schema for editors."""
_CONFIG_HEAD = """\
# Configuration

These are the agent's settings. With the chart they go under the value `config`, so `taints.budget` is
`config.taints.budget` in your values file. Without the chart they go in the file that `--config` names.

Every key is optional. A key with no value takes its default, but is refused if that would taint more nodes.
A duration needs a unit, as in `500ms`, `10s` or `1h30m`. To have your editor check the file, give it
[schemas/config.json](schemas/config.json)."""

_WORDS = {"string": "text", "integer": "number", "number": "number", "boolean": "true or false"}


def profile_page():
    definitions = described("profile")["$defs"]
    probe = definitions["Probe"]
    # Probe declares the keys that all probes share first, and then one key for each kind of probe.
    kinds = dict(sorted(list(probe["properties"].items())[-len(KINDS) :]))
    shared = {key: rules for key, rules in probe["properties"].items() if key not in kinds}
    formats = _Formats(definitions, kinds, {"Match": "[match](#match)", "Probe": "[probe](#probe)"})
    parts = [_PROFILE_HEAD, *formats.section("## Profile", definitions["Profile"])]
    parts += formats.section("## Match", definitions["Match"])
    parts += formats.section("## Probe", probe | {"properties": shared})
    parts += ["## Kinds", " · ".join(f"[{key}](#{key.lower()})" for key in kinds)]
    for key, rules in kinds.items():
        parts += formats.kind(key, rules)
    rows = [(f"`{name}`", unwrapped(BUILTINS[name].__doc__ or "")) for name in sorted(BUILTINS)]
    parts += ["## Builtins", "Write `builtin: NAME`.", table(("Name", "What it checks"), rows)]
    return page(_SOURCE, *parts, *_python_api())


def case_page():
    definitions = described("case")["$defs"]
    links = {"Given": "[node](#node)", "Case": "[case](#case)", "Settings": "[config](configuration.md)"}
    formats = _Formats(definitions, {}, links)
    return page(
        _SOURCE,
        "# Case reference",
        "[vendors.md](vendors.md#test-it) is the guide. "
        "[schemas/case.json](schemas/case.json) is a schema for editors.",
        *formats.section("## File", definitions["Cases"]),
        *formats.section("## Case", definitions["Case"]),
        *formats.section("## Node", definitions["Given"]),
    )


def config_page():
    definitions = described("config")["$defs"]

    def rows(name, values, prefix):
        for field in msgspec.structs.fields(values):
            rules, value = definitions[name]["properties"][field.encode_name], getattr(values, field.name)
            key, is_section = prefix + field.encode_name, isinstance(value, msgspec.Struct)
            if prefix or not is_section:
                yield f"`{key}`", "" if is_section else _value(value), rules["description"]
            if is_section:
                yield from rows(next(references(rules)), value, f"{key}.")

    def in_a_pool(key, rules):
        inner = [definitions[name]["properties"] for name in references(rules)]
        if inner:
            return f"`{key}`", f"A pool may set these keys of that section: {codes(inner[0])}."
        is_described = rules["description"] == definitions["Settings"]["properties"].get(key, {}).get(
            "description"
        )
        return f"`{key}`", "The same as the setting above, for this pool." if is_described else rules[
            "description"
        ]

    network, pool = (definitions[name]["properties"] for name in ("NetworkSettings", "Pool"))
    return page(
        _SOURCE,
        _CONFIG_HEAD,
        table(("Key", "Default", "Meaning"), rows("Settings", Settings(), "")),
        "## Pools",
        table(("Key", "Meaning"), (in_a_pool(*entry) for entry in pool.items())),
        "## Secondary networks",
        table(("Key", "Meaning"), ((f"`{key}`", rules["description"]) for key, rules in network.items())),
    )


def api():
    """Returns everything that a vendor's Python can import from netready, by name."""
    exported = {name: getattr(netready, name) for name in netready.__all__ if name != "__version__"}
    return exported | {f"testing.{name}": getattr(testing, name) for name in testing.__all__}


def members_of(cls):
    """Returns the public methods and properties that the class itself defines."""
    found = {
        name: inspect.unwrap(getattr(member, "fget", member))
        for name, member in vars(cls).items()
        if not name.startswith("_")
    }
    # FakeHost's methods are for the engine and not for vendors, so the manual leaves them out.
    return (
        {}
        if cls is testing.FakeHost
        else {n: member for n, member in found.items() if inspect.isfunction(member)}
    )


class _Formats:
    def __init__(self, definitions, kinds, linked):
        """`linked` has a link for each definition that is described elsewhere."""
        self._definitions = definitions
        self._kinds = kinds
        self._linked = linked

    def section(self, heading, definition):
        return [heading, definition.get("description", ""), self._keys(definition)]

    def kind(self, key, rules):
        definition = next((self._definitions[name] for name in references(rules)), None)
        if definition is None:
            return [f"### {key}", f"{rules['description']} See [the list](#builtins)."]
        if definition["properties"].keys() == self._kinds.keys() - {key}:
            return [f"### {key}", rules["description"], "Give a list. Each entry is one other kind."]
        return self.section(f"### {key}", definition)

    def _keys(self, definition):
        return table(("Key", "Type", "Default", "Meaning"), self._rows(definition, ""))

    def _rows(self, definition, prefix):
        for key, rules in definition["properties"].items():
            default = rules.get("default")
            shown = "" if default in (None, "", [], (), {}) else _value(default)
            required = key in definition.get("required", ())
            yield (
                f"`{prefix}{key}`",
                self._type(rules),
                "required" if required else shown,
                rules["description"],
            )
            for name in dict.fromkeys(references(rules)):
                if name not in self._linked:
                    yield from self._rows(self._definitions[name], f"{prefix}{key}.")

    def _type(self, rules):
        if rules.get("pattern") == DURATION_PATTERN:
            return "duration"
        if rules.get("pattern") == r"\$\{":
            return "fact"
        if "anyOf" in rules:
            types = dict.fromkeys(filter(None, map(self._type, rules["anyOf"])))
            return ", ".join(sorted(types, key=lambda text: text.startswith("list")))
        if "$ref" in rules:
            return self._linked.get(next(references(rules)), "mapping")
        if "enum" in rules:
            return ", ".join(map(_value, rules["enum"]))
        if rules.get("type") == "array":
            items = self._type(rules["items"]) if rules.get("items") else ""
            return f"list of {items}" if items and "," not in items else "list"
        return "mapping" if rules.get("type") == "object" else _WORDS.get(rules.get("type"), "")


def _python_api():
    yield "## Python API"
    yield "Import these from `netready`, or from `netready.testing` where the name says so."
    for name, thing in sorted(api().items(), key=lambda item: ("." in item[0], inspect.isclass(item[1]))):
        yield f"### {name}"
        if thing is testing.FakeHost or inspect.isfunction(thing):
            yield f"```python\n{thing.__name__}{_signature(thing, one_a_line=True)}\n```"
        yield unwrapped(thing.__doc__ or "")
        if inspect.isclass(thing):
            yield from _class(thing)


def _class(cls):
    if issubclass(cls, enum.Enum):
        yield table(("Member", "Value"), ((f"`{member.name}`", f"`{member.value}`") for member in cls))
        return
    rows = []
    for field in msgspec.structs.fields(cls) if issubclass(cls, msgspec.Struct) else ():
        kind, *notes = typing.get_args(field.type) if _is_annotated(field.type) else (field.type,)
        default = "" if field.default is msgspec.NODEFAULT else f" = {field.default!r}"
        meaning = " ".join(filter(None, (note.description for note in notes)))
        rows.append((f"`{field.name}: {_short(inspect.formatannotation(kind))}{default}`", meaning))
    for name, function in members_of(cls).items():
        is_property = isinstance(vars(cls)[name], property)
        call = _signature(function).replace("() ->", ":") if is_property else _signature(function)
        rows.append((f"`{name}{call}`", unwrapped(function.__doc__ or "")))
    # A member with no description is internal to the agent, so the manual leaves it out.
    if rows := [row for row in rows if row[1]]:
        yield table(("Member", "Meaning"), rows)


def _is_annotated(kind):
    return typing.get_origin(kind) is typing.Annotated


def _signature(function, one_a_line=False):
    """Formats a signature without `self` and without the names of modules."""
    whole = inspect.signature(function)
    own = whole.replace(
        parameters=[parameter for parameter in whole.parameters.values() if parameter.name != "self"]
    )
    text = _short(str(own)).removesuffix(" -> None") if inspect.isclass(function) else _short(str(own))
    if not one_a_line or len(text) < 100:
        return text
    lines, keywords = [], False
    for parameter in own.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not keywords:
            lines.append("*")
            keywords = True
        lines.append(_short(str(parameter)))
    return (
        "(\n" + "".join(f"    {line},\n" for line in lines) + ")" + "".join(text.partition(") -> ")[1:])[1:]
    )


def _short(annotation):
    return re.sub(r"\b(?:netready|collections|typing|os)(?:\.[a-z_]+)*\.(?=\w)", "", annotation)


def _value(value):
    """Formats a value as a user writes it in YAML. A float is a duration in seconds."""
    if isinstance(value, float):
        return f"`{value / 60:g}m`" if value >= 60 else f"`{value:g}s`"
    return f"`{value}`" if isinstance(value, str) else f"`{msgspec.json.encode(value).decode()}`"
