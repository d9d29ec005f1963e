"""The format of a kubeconfig, and how several files merge.

The merger in the `kubernetes` package is not used. It takes the last file's current context, fails on an
empty file, expands YAML aliases without limit, and quotes whole entries, tokens included, in its errors.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import Struct
from msgspec.structs import replace

from netready.util import yamlfile
from netready.util.errors import UserError

T = TypeVar("T")

_MAX_BYTES = 32 * 1024 * 1024
# This limit on the values in a kubeconfig allows some thousands of clusters, each with a user and a context.
_MAX_VALUES = 250_000


class NamedExtension(Struct):
    name: str = ""
    extension: Any = None


class ClusterEntry(Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[NamedExtension] = []


class ExecEnvVar(Struct):
    name: str = ""
    value: str = ""


class ExecConfig(Struct, rename="camel"):
    command: str = ""
    args: list[str] = []
    env: list[ExecEnvVar] = []
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(Struct):
    name: str = ""
    config: dict[str, str] = {}


class UserEntry(Struct, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    auth_provider: AuthProvider | None = None
    exec: ExecConfig | None = None


class ContextEntry(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedEntry(Struct):
    name: str = ""
    cluster: ClusterEntry = msgspec.field(default_factory=ClusterEntry)
    user: UserEntry = msgspec.field(default_factory=UserEntry)
    context: ContextEntry = msgspec.field(default_factory=ContextEntry)


class _KubeconfigFile(Struct, rename="kebab"):
    kind: str = "Config"
    current_context: str = ""
    clusters: list[_NamedEntry] = []
    users: list[_NamedEntry] = []
    contexts: list[_NamedEntry] = []


@dataclass
class MergedConfig:
    current_context: str = ""
    clusters: dict[str, ClusterEntry] = field(default_factory=dict)
    users: dict[str, UserEntry] = field(default_factory=dict)
    contexts: dict[str, ContextEntry] = field(default_factory=dict)
    # A renewed OIDC token is saved in the file that its user came from.
    user_files: dict[str, Path] = field(default_factory=dict)


def merge(paths: Iterable[str]) -> MergedConfig:
    """Merges the kubeconfig files.

    The first file that defines a name or a current context wins, and two entries are never combined.
    """
    merged = MergedConfig()
    for path in paths:
        file, folder = _checked(path), os.path.dirname(os.path.abspath(path))
        merged.current_context = merged.current_context or file.current_context
        for entry in file.clusters:
            cluster = _with_absolute_paths(entry.cluster, folder, "certificate_authority")
            merged.clusters.setdefault(entry.name, cluster)
        for entry in file.users:
            merged.users.setdefault(entry.name, _user_with_absolute_paths(entry.user, folder))
            merged.user_files.setdefault(entry.name, Path(path))
        for entry in file.contexts:
            merged.contexts.setdefault(entry.name, entry.context)
    return merged


def _checked(path: str) -> _KubeconfigFile:
    file = read(path, _KubeconfigFile, "kubeconfig")
    if file.kind != "Config":
        raise UserError(f"kubeconfig {path}: it is a {file.kind}, not a kubeconfig")
    for kind, entries in (("clusters", file.clusters), ("users", file.users), ("contexts", file.contexts)):
        names = [entry.name for entry in entries]
        if len(set(names)) < len(names):
            raise UserError(f"kubeconfig {path}: two {kind} are named {max(names, key=names.count)}")
    return file


def _with_absolute_paths(entry: Any, folder: str, *fields: str) -> Any:
    """Makes the paths in `fields` absolute. A relative path starts at the folder of its kubeconfig."""
    paths = {name: getattr(entry, name) for name in fields}
    return replace(
        entry, **{name: os.path.normpath(os.path.join(folder, path)) for name, path in paths.items() if path}
    )


def _user_with_absolute_paths(user: UserEntry, folder: str) -> UserEntry:
    # A command with no folder in its name is looked up on the PATH, so it must stay as it is.
    if user.exec and os.sep in user.exec.command:
        user = replace(user, exec=_with_absolute_paths(user.exec, folder, "command"))
    resolved: UserEntry = _with_absolute_paths(user, folder, "client_certificate", "client_key", "token_file")
    return resolved


def read(path: str, kind: type[T], what: str) -> T:
    """Reads a file into `kind`. As in kubectl, unknown keys are ignored and a null counts as absent."""
    try:
        return msgspec.convert(_without_nulls(parse(path, what)), kind)
    except (msgspec.ValidationError, RecursionError) as error:
        raise UserError(f"{what} {path}: not laid out as a {what}: {error}") from error


class _KubeconfigYamlLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """This subclass keeps the rule for timestamps below from changing PyYAML's shared loader."""


# PyYAML would turn a name such as 2024-01-01 into a date, where kubectl reads a string.
_KubeconfigYamlLoader.add_constructor("tag:yaml.org,2002:timestamp", _KubeconfigYamlLoader.construct_yaml_str)


def parse(path: str, what: str = "kubeconfig") -> Any:
    """Reads JSON or YAML. The size that aliases expand to is checked before any value is built."""
    try:
        data = yamlfile.read(path, _MAX_BYTES)
    except UserError as error:
        raise UserError(f"{what} {error}") from error
    if len(data) > _MAX_BYTES:
        raise UserError(f"{what} {path}: larger than the limit of {_MAX_BYTES // 2**20} MiB")
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        pass
    try:
        # Only the file's first YAML document is read, as in kubectl.
        events = yaml.parse(data, _KubeconfigYamlLoader)
        first = takewhile(lambda event: not isinstance(event, yaml.DocumentEndEvent), events)
        yamlfile.check_limits(first, f"{what} {path}", _MAX_VALUES, _MAX_BYTES)
        return next(yaml.load_all(data, _KubeconfigYamlLoader), None) or {}
    except yaml.MarkedYAMLError as error:
        # PyYAML's full message is not shown, because it quotes the faulty line, which may hold a token.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{what} {path}: line {line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise UserError(f"{what} {path}: it is not YAML text; save it as UTF-8") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if item is not None}
        # An extension is passed on to an exec plugin, so its nulls are kept.
        return {key: item if key == "extension" else _without_nulls(item) for key, item in kept.items()}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
