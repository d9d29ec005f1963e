"""Reads the YAML that people write into typed values, with errors that give file, line, key and cause."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
import yaml
from msgspec import inspect

from netready.util.errors import UserError
from netready.util.text import printable
from netready.util.timetext import Duration

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 20_000
MAX_ITEMS = 256
# Python takes quadratic time to parse a very long integer, and refuses to print it.
_LONG_NUMBER = re.compile(r"[-+]?(0x[0-9a-fA-F_]{256}|[0-9][0-9b_:]{256})")

T = TypeVar("T")
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Invalid(Exception):
    pass


class _Constructor(yaml.constructor.SafeConstructor):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except ValueError as error:
            # YAML takes a word such as 2024-13-45 for a date, and then cannot construct that date.
            raise _Invalid(f"line {node.start_mark.line + 1}: {error}; put quotes around it") from error


def load(data: bytes, kind: type[T], source: str) -> T:
    document = parse(data, source)
    try:
        return convert(document, kind, source)
    except UserError as error:
        raise UserError(Lines(data).added_to(str(error), source)) from error


class Lines:
    """Finds the line of a key in a file that is known to parse. Keys are written as in `probes[2].name`."""

    def __init__(self, data: bytes) -> None:
        self._root = next((node for node in yaml.compose_all(data, _Loader) if node.value != ""), None)

    def of(self, key: str) -> int:
        """Returns the key's line. If the file lacks the key, this is the line of its nearest parent."""
        if self._root is None:
            return 1
        line, node, rest = self._root.start_mark.line, self._root, f"{key}: "
        while step := _step_into(node, rest):
            line, node, rest = step
        return int(line) + 1

    def added_to(self, message: str, source: str) -> str:
        """Inserts the line number into a message of the form "SOURCE: KEY: cause"."""
        start = printable(f"{source}: ")
        said = message.removeprefix(start)
        return f"{start}line {self.of(said)}: {said}"


def _step_into(node: yaml.Node, path: str) -> tuple[int, yaml.Node, str] | None:
    """Follows the first key or index of a path. Returns its line, its value and the rest of the path."""
    children: list[tuple[str, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        children = [(printable(str(key.value)), key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(f"[{index}]", item, item) for index, item in enumerate(node.value)]
    # A key may itself hold dots, so the longest key that fits the path is taken.
    for name, marked, value in sorted(children, key=lambda child: -len(child[0])):
        if path.startswith((f"{name}.", f"{name}[", f"{name}: ")):
            return marked.start_mark.line, value, re.sub(r"^(\.|: )", "", path.removeprefix(name))
    return None


def load_shipped(path: Path, kind: type[T]) -> T:
    """Loads one of the package's own files. Tests validate those, so the agent skips the slow checks."""
    return msgspec.convert(yaml.load(path.read_bytes(), _Loader), kind, dec_hook=_duration)


def _duration(_: type, value: object) -> Duration:
    return Duration.parse(value)


def read(path: str, limit: int = MAX_BYTES) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise UserError(printable(f"{path}: {error.strerror}")) from error


def parse(data: bytes, source: str) -> Any:
    """Returns the file's only document as plain values. An empty file gives an empty mapping."""
    try:
        if len(data) > MAX_BYTES:
            raise _Invalid(f"larger than the limit of {MAX_BYTES // 1024} KiB")
        _check_spaces(data)
        _check_limits(yaml.parse(data, _Loader), MAX_VALUES, MAX_BYTES)
        nodes = [node for node in yaml.compose_all(data, _Loader) if node.value != ""]
        if len(nodes) > 1:
            raise _Invalid(f"line {nodes[1].start_mark.line + 1}: a second document; use one file for each")
        if not nodes:
            return {}
        _check_duplicates(nodes[0])
        document = _construct(nodes[0])
        return {} if document is None else document
    except yaml.MarkedYAMLError as error:
        raise UserError(printable(f"{source}: {_syntax_error(error, data)}")) from error
    except yaml.reader.ReaderError as error:
        cause = f"byte {error.position} is not UTF-8 text ({error.reason}); save the file as UTF-8"
        raise UserError(printable(f"{source}: {cause}")) from error
    except (_Invalid, yaml.YAMLError, ValueError) as error:
        raise UserError(printable(f"{source}: {error}")) from error


def _construct(root: yaml.Node) -> Any:
    try:
        return _Constructor().construct_document(root)
    except yaml.YAMLError:
        raise
    except Exception as error:
        # PyYAML raises many kinds of exception for a scalar that has a wrong tag or is out of range.
        raise _Invalid(error) from error


def convert(document: Any, kind: type[T], source: str) -> T:
    try:
        tidy = _check_keys(document, _type_info(cast(Any, kind)), "")
        return _checked_as_written(msgspec.convert(tidy, kind, dec_hook=_duration), document)
    except (_Invalid, UnicodeError) as error:
        raise UserError(printable(f"{source}: {error}")) from error
    except msgspec.ValidationError as error:
        cause, _, where = str(error).partition(" - at ")
        key = _with_keys(where.replace("`", "").replace("$.", "").replace("$", ""), tidy, kind, str(error))
        cause = cause.replace("`object`", "a mapping").replace("`array`", "a list").replace(" | null", "")
        cause = cause.replace("Object missing required field", "missing key")
        if not isinstance(error.__cause__, ValueError):
            cause = cause[0].lower() + cause[1:]
        if re.fullmatch(r"expected `str`, got `(bool|int|float|date|datetime)`", cause):
            cause += "; put quotes around it"
        raise UserError(printable(f"{source}: {key + ': ' if key else ''}{cause}")) from error


def _checked_as_written(converted: T, document: Any) -> T:
    """Runs the converted value's check_written(), if it has one, on the document as it was written.

    That check can refuse keys that have no value, which the conversion drops.
    """
    try:
        if check := getattr(converted, "check_written", None):
            check(document)
    except ValueError as error:
        raise _Invalid(error) from error
    return converted


def _with_keys(path: str, document: Any, kind: type, error: str) -> str:
    """Names the bad key in an error's path, where msgspec writes only [...] for the key of a dict."""
    if "[...]" not in path:
        return path
    prefix = "key in " if path.startswith("key in ") else ""
    value, named = document, ""
    for step in re.findall(r"\[[^]]*\]|[^.[]+", path.removeprefix(prefix)):
        if step[0] == "[" and step != "[...]":
            value, named = value[int(step[1:-1])], named + step
        else:
            key = _first_bad_key(value, document, kind, error) if step == "[...]" else step
            value, named = value[key], f"{named}.{key}"
    return prefix + named.removeprefix(".")


def _first_bad_key(mapping: dict[Any, Any], document: Any, kind: type, error: str) -> Any:
    """Finds the key that caused an error, by bisection.

    msgspec converts entries in order, so the bad key ends the shortest prefix that gives the same error.
    """
    entries = list(mapping.items())

    def fails_up_to(last: int) -> bool:
        mapping.clear()
        mapping.update(entries[: last + 1])
        try:
            msgspec.convert(document, kind, dec_hook=_duration)
        except msgspec.ValidationError as again:
            return str(again) == error
        finally:
            mapping.update(entries)
        return False

    return entries[bisect_left(range(len(entries) - 1), True, key=fails_up_to)][0]


def suggestion(word: str, known: Iterable[str], only_close: bool = False) -> str:
    # difflib is imported here to save memory, because an agent with valid files never needs a suggestion.
    import difflib

    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:80].lower(), by_lower, n=1)
    if close:
        return f"did you mean {by_lower[close[0]]}?"
    return "" if only_close else f"use one of {', '.join(by_lower.values())}"


@cache
def _type_info(kind: type) -> inspect.Type:
    return inspect.type_info(kind)


def _check_spaces(data: bytes) -> None:
    """Refuses non-breaking spaces. Text copied from a web page has them, and YAML takes them for letters."""
    if found := re.search(rb"^[ -]*(?:[\w./-]+:)?\xc2\xa0", data, re.MULTILINE):
        line = data.count(b"\n", 0, found.start()) + 1
        raise _Invalid(f"line {line}: a non-breaking space; YAML needs plain ones")


def check_limits(events: Iterable[yaml.Event], source: str, most_values: int, most_bytes: int) -> None:
    """Checks only the size of YAML in another program's format, for which parse() would be too strict."""
    try:
        _check_limits(events, most_values, most_bytes)
    except _Invalid as error:
        raise UserError(printable(f"{source}: {error}")) from error


def _check_limits(events: Iterable[yaml.Event], most_values: int, most_bytes: int) -> None:
    """Measures the document as it would be with aliases expanded, before anything is built."""
    values = characters = 0
    # For each anchor, this holds how many values, characters and levels an alias of it expands to.
    anchored: dict[str | None, tuple[int, int, int]] = {}
    # For each list or mapping that is still open, this holds its anchor, the counts of values and characters
    # at its start, and the deepest level within it.
    opened: list[tuple[str | None, int, int, int]] = []
    for event in events:
        size = (0, 0, 0)
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters, 0))
            size = (1, 0, 0)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before, deepest = opened.pop()
            size = (0, 0, deepest - len(opened))
            anchored[anchor] = (values - values_before, characters - characters_before, size[2])
        elif isinstance(event, yaml.AliasEvent):
            if any(collection[0] == event.anchor for collection in opened):
                raise _Invalid(f"the alias *{event.anchor} is inside its own anchor")
            size = anchored.get(event.anchor, size)
        elif isinstance(event, yaml.ScalarEvent):
            _check_number(event)
            size = anchored[event.anchor] = (1, len(event.value), 0)
        values, characters, level = values + size[0], characters + size[1], len(opened) + size[2]
        if opened and level > opened[-1][3]:
            opened[-1] = (*opened[-1][:3], level)
        _check_size(values, characters, level, most_values, most_bytes)


def _check_number(scalar: yaml.ScalarEvent) -> None:
    if (scalar.tag or not scalar.style) and _LONG_NUMBER.match(scalar.value):
        raise _Invalid("a number longer than the limit of 256 digits")


def _check_size(values: int, characters: int, level: int, most_values: int, most_bytes: int) -> None:
    if level > MAX_DEPTH:
        raise _Invalid(_TOO_DEEP)
    if values > most_values:
        raise _Invalid(f"more values than the limit of {most_values}, counting aliases")
    if characters > most_bytes:
        raise _Invalid(f"larger than the limit of {most_bytes // 1024} KiB, counting aliases")


def _check_duplicates(node: yaml.Node) -> None:
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise _Invalid(f"line {key.start_mark.line + 1}: the key {key.value} appears twice")
            seen.add(str(key.value))
            _check_duplicates(value)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_duplicates(item)


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    line = b"".join(data.splitlines()[number : number + 1])
    if re.match(rb"[ -]*\t", line):
        return f"line {number + 1}: indented with a tab; YAML needs spaces"
    # libyaml reads ahead, and may reach its own depth limit before _check_limits() sees the level.
    if "nesting depth" in str(error.problem):
        return _TOO_DEEP
    if line.startswith(b"```"):
        return f"line {number + 1}: a Markdown fence; take out the lines that start with ```"
    hint = "; put quotes around a value that holds ${...}" if b"${" in line else ""
    return f"line {number + 1}: not valid YAML: {error.problem}{hint}"


def _check_keys(value: Any, kind: inspect.Type, path: str) -> Any:
    """Refuses unknown keys and enum values with a "did you mean", and drops the keys that have no value."""
    if isinstance(kind, inspect.Metadata):
        _check_form(value, kind, path)
        return _check_keys(value, kind.type, path)
    if isinstance(kind, inspect.UnionType):
        for member in kind.types:
            value = _check_keys(value, member, path)
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        return _check_mapping(value, kind, path)
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        return {key: _check_entry(key, item, kind, path) for key, item in value.items()}
    elif isinstance(kind, inspect.VarTupleType) and isinstance(value, list):
        # Lists are limited because many hold patterns. Each pattern is tried on every probe, link or plugin,
        # so a long list would stall the agent.
        if len(value) > MAX_ITEMS:
            raise _Invalid(f"{path}: more items than the limit of {MAX_ITEMS}")
        return [_check_keys(item, kind.item_type, f"{path}[{i}]") for i, item in enumerate(value)]
    elif isinstance(kind, inspect.LiteralType) and isinstance(value, str) and value not in kind.values:
        return _known_word(value, [str(word) for word in kind.values], path)
    return value


def _known_word(value: str, words: list[str], path: str) -> str:
    if match := [word for word in words if word.lower() == value.lower()]:
        return match[0]
    hint = "use auto or a list" if words == ["auto"] else suggestion(value, words)
    raise _Invalid(f"{path}: {value!r} is not known; {hint}")


def _check_entry(key: Any, value: Any, kind: inspect.DictType, path: str) -> Any:
    if isinstance(kind.key_type, inspect.StrType) and not isinstance(key, str):
        raise _Invalid(f"{path}.{key}: a key must be text; put quotes around it")
    # A YAML key with no value, where a mapping of settings is expected, stands for the default settings.
    if value is None and isinstance(kind.value_type, inspect.StructType):
        return {}
    return _check_keys(value, kind.value_type, f"{path}.{key}")


def _check_mapping(value: dict[Any, Any], kind: inspect.StructType, path: str) -> dict[Any, Any]:
    fields = {field.encode_name: field.type for field in kind.fields}
    prefix = f"{path}." if path else ""
    for key in value:
        if why := getattr(kind.cls, "refused_keys", {}).get(key):
            raise _Invalid(f"{prefix}{key}: {why}")
        if key not in fields:
            raise _Invalid(f"{prefix}{key}: unknown key; {suggestion(str(key), fields)}")
    if (
        getattr(kind.cls, "needs_values", False)
        and value
        and all(v in (None, "", []) for v in value.values())
    ):
        raise _Invalid(f"{prefix}{next(iter(value))}: has no value, and so would match every node")
    return {k: _check_keys(v, fields[k], prefix + k) for k, v in value.items() if v is not None}


def _check_form(value: Any, kind: inspect.Metadata, path: str) -> None:
    """Checks a string against its pattern, and describes the wanted form in words where msgspec would not.

    It also refuses a final line break, which a pattern's $ lets through.
    """
    pattern = isinstance(kind.type, inspect.StrType) and kind.type.pattern
    if pattern and kind.extra and isinstance(value, str) and ("\n" in value or not re.search(pattern, value)):
        raise _Invalid(f"{path}: {value[:80]!r} is not {kind.extra['form']}")
