"""The format of a kubeconfig, and how several files merge."""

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
# This is enough for some thousands of clusters, each with a user and a context.
_MAX_VALUES = 250_000


class Extension(Struct):
    name: str = ""
    extension: Any = None


class Cluster(Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(Struct):
    name: str = ""
    value: str = ""


class Exec(Struct, rename="camel"):
    command: str = ""
    args: list[str] = []
    env: list[Variable] = []
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(Struct):
    name: str = ""
    config: dict[str, str] = {}


class User(Struct, rename="kebab"):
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
    exec: Exec | None = None


class Context(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(Struct):
    name: str = ""
    cluster: Cluster = msgspec.field(default_factory=Cluster)
    user: User = msgspec.field(default_factory=User)
    context: Context = msgspec.field(default_factory=Context)


class _File(Struct, rename="kebab"):
    kind: str = "Config"
    current_context: str = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


@dataclass
class Merged:
    current_context: str = ""
    clusters: dict[str, Cluster] = field(default_factory=dict)
    users: dict[str, User] = field(default_factory=dict)
    contexts: dict[str, Context] = field(default_factory=dict)
    # The file that each user is from.
    user_files: dict[str, Path] = field(default_factory=dict)


def merge(paths: Iterable[str]) -> Merged:
    """The first file to give a name, or a current context, wins. Its entry is taken whole."""
    merged = Merged()
    for path in paths:
        file, folder = _checked(path), os.path.dirname(os.path.abspath(path))
        merged.current_context = merged.current_context or file.current_context
        for one in file.clusters:
            merged.clusters.setdefault(one.name, _anchored(one.cluster, folder, "certificate_authority"))
        for one in file.users:
            merged.users.setdefault(one.name, _anchored_user(one.user, folder))
            merged.user_files.setdefault(one.name, Path(path))
        for one in file.contexts:
            merged.contexts.setdefault(one.name, one.context)
    return merged


def _checked(path: str) -> _File:
    file = read(path, _File, "kubeconfig")
    if file.kind != "Config":
        raise UserError(f"kubeconfig {path}: it is a {file.kind}, not a kubeconfig")
    for kind, entries in (("clusters", file.clusters), ("users", file.users), ("contexts", file.contexts)):
        names = [one.name for one in entries]
        if len(set(names)) < len(names):
            raise UserError(f"kubeconfig {path}: two {kind} are named {max(names, key=names.count)}")
    return file


def _anchored(entry: Any, folder: str, *fields: str) -> Any:
    """A relative path starts at the folder of the file that holds it."""
    paths = {name: getattr(entry, name) for name in fields}
    return replace(
        entry, **{name: os.path.normpath(os.path.join(folder, path)) for name, path in paths.items() if path}
    )


def _anchored_user(user: User, folder: str) -> User:
    # A bare name is looked up on the PATH.
    if user.exec and os.sep in user.exec.command:
        user = replace(user, exec=_anchored(user.exec, folder, "command"))
    anchored: User = _anchored(user, folder, "client_certificate", "client_key", "token_file")
    return anchored


def read(path: str, kind: type[T], what: str) -> T:
    """As kubectl does, this passes over keys that it does not know, and takes null for absent."""
    try:
        return msgspec.convert(_without_nulls(parse(path, what)), kind)
    except (msgspec.ValidationError, RecursionError) as error:
        raise UserError(f"{what} {path}: not laid out as a {what}: {error}") from error


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    pass


# A time is text to kubectl.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


def parse(path: str, what: str = "kubeconfig") -> Any:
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
        # Like kubectl, this reads only the first document.
        first = takewhile(lambda one: not isinstance(one, yaml.DocumentEndEvent), yaml.parse(data, _Loader))
        yamlfile.check_limits(first, f"{what} {path}", _MAX_VALUES, _MAX_BYTES)
        return next(yaml.load_all(data, _Loader), None) or {}
    except yaml.MarkedYAMLError as error:
        # Its own text quotes the line at fault, which may hold a token.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{what} {path}: line {line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise UserError(f"{what} {path}: it is not YAML text; save it as UTF-8") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        kept = {key: one for key, one in value.items() if one is not None}
        # An extension belongs to a plugin, which gets it as it is.
        return {key: one if key == "extension" else _without_nulls(one) for key, one in kept.items()}
    return [_without_nulls(one) for one in value] if isinstance(value, list) else value
