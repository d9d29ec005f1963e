"""Loads one config file as libcni does."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from netready.cni import gojson
from netready.cni.gojson import Invalid
from netready.host.view import Host

EXTENSIONS = (".conf", ".conflist", ".json")
Version = tuple[int, ...]

_NEWEST_SPEC = (1, 1, 0)
_LONGEST_NAME = 255
_PLUGIN_1_1: dict[str, Any] = {
    "cniVersion": str,
    "name": str,
    "type": str,
    "capabilities": {"*": bool},
    "ipam": {"type": str},
    "dns": {"domain": str, "nameservers": [str], "search": [str], "options": [str]},
    "prevResult": dict,
}
_PLUGIN_1_2 = _PLUGIN_1_1 | {"cni.dev/valid-attachments": [{"containerID": str, "ifname": str}]}


@dataclass(frozen=True)
class Plugin:
    config: dict[str, Any]

    def get(self, *path: str) -> Any:
        value: Any = self.config
        for name in path:
            value = gojson.get(value, name) if isinstance(value, dict) else None
        return value

    @property
    def type(self) -> str:
        return str(self.get("type") or "")

    @property
    def ipam_type(self) -> str:
        return str(self.get("ipam", "type") or "")


@dataclass(frozen=True)
class Network:
    file: str
    name: str
    # `version` is the config's cniVersion as written. libcni takes the empty string for 0.1.0.
    version: str
    plugins: tuple[Plugin, ...]


def parse_version(text: str) -> Version | None:
    if not text:
        return (0, 1, 0)
    if not re.fullmatch(r"[+-]?[0-9]{1,99}(\.[+-]?[0-9]{1,99}){0,2}", text):
        return None
    numbers = (*map(int, text.split(".")), 0, 0)[:3]
    return numbers if all(-(2**63) <= number < 2**63 for number in numbers) else None


def config_files(host: Host, directory: str, extensions: tuple[str, ...] = EXTENSIONS) -> list[str]:
    return [
        posixpath.join(directory, name) for name in host.listing(directory) or () if name.endswith(extensions)
    ]


def load(host: Host, path: str, libcni: Version) -> Network:
    document = _document(host, path)
    if not path.endswith(".conflist"):
        return single(document, path, libcni)
    network = listed(document, path, libcni)
    plugins = list(network.plugins)
    if libcni >= (1, 3) and not _flag(document, "loadOnlyInlinedPlugins"):
        plugins += _sub_directory(
            host, posixpath.normpath(f"{posixpath.dirname(path)}/{network.name}"), libcni
        )
    if not plugins:
        raise Invalid("it lists no plugins" + _case_hint(document, "plugins"))
    return Network(path, network.name, network.version, tuple(plugins))


def inline(document: Any, source: str) -> Network:
    """Loads a config that is embedded in another object. With no file name, its keys tell if it is a list."""
    if isinstance(document, dict) and "plugins" in document:
        return listed({"name": ""} | document, source, (1, 2))
    return single(document, source, (1, 2))


def single(document: Any, path: str, libcni: Version) -> Network:
    _plugin(document, libcni, as_written=True)
    name, version = (gojson.get(document, key, as_written=True) or "" for key in ("name", "cniVersion"))
    return Network(path, name, version, (_plugin(document, libcni),))


def listed(document: Any, path: str, libcni: Version) -> Network:
    if not isinstance(document, dict):
        raise Invalid("it must be a JSON object")
    if "name" not in document:
        raise Invalid("it has no name" + _case_hint(document, "name"))
    for key in ("name", "cniVersion"):
        if not isinstance(document.get(key, ""), str):
            raise Invalid(f"{key} must be a string")
    version = document.get("cniVersion", "")
    if libcni >= (1, 2):
        if "cniVersions" in document:
            version = _best_version(document["cniVersions"], version)
        _flag(document, "disableCheck")
        _flag(document, "disableGC")
    elif not isinstance(document.get("disableCheck", False), bool):
        raise Invalid("disableCheck must be true or false")
    entries = document.get("plugins", [])
    if not isinstance(entries, list) or ("plugins" in document and not entries):
        raise Invalid("plugins must be an array with at least one plugin")
    return Network(path, document["name"], version, tuple(_plugins(entries, libcni)))


def _plugins(entries: list[Any], libcni: Version) -> Iterator[Plugin]:
    for index, entry in enumerate(entries):
        try:
            yield _plugin(entry, libcni)
        except Invalid as error:
            raise Invalid(f"plugins[{index}]: {error}") from None


def _document(host: Host, path: str) -> Any:
    text = host.text(path)
    if text is None:
        raise Invalid("it is not a readable file, or is a link that leads to none")
    return gojson.decode(text)


def _plugin(document: Any, libcni: Version, as_written: bool = False) -> Plugin:
    gojson.check_types(document, _PLUGIN_1_2 if libcni >= (1, 2) else _PLUGIN_1_1, as_written=as_written)
    if not gojson.get(document or {}, "type", as_written):
        is_list = as_written and "plugins" in (document or {})
        raise Invalid("it has no type" + ("; a list of plugins must be named .conflist" if is_list else ""))
    return Plugin(document)


def _sub_directory(host: Host, directory: str, libcni: Version) -> list[Plugin]:
    if "\0" in directory or len(posixpath.basename(directory).encode(errors="replace")) > _LONGEST_NAME:
        raise Invalid("its name cannot be a directory's, and further plugins are looked for in one")
    found = host.stat(directory)
    if found and found.kind != "directory":
        raise Invalid(f"{directory}, where further plugins are looked for, is not a directory")
    plugins = []
    for path in config_files(host, directory, (".conf",)) if found else ():
        try:
            plugins.append(_plugin(_document(host, path), libcni, as_written=True))
        except Invalid as error:
            raise Invalid(f"{path}: {error}") from None
    return plugins


def _best_version(offered: Any, fallback: str) -> str:
    if not isinstance(offered, list) or not all(isinstance(text, str) for text in offered):
        raise Invalid("cniVersions must be an array of strings")
    usable = []
    for text in [*offered, *([fallback] if fallback else [])]:
        version = parse_version(text)
        if version is None:
            raise Invalid(f"{text!r} is not a CNI version")
        if version <= _NEWEST_SPEC:
            usable.append((version, text))
    return max(usable, key=lambda pair: pair[0])[1] if usable else fallback


def _flag(document: dict[str, Any], key: str) -> bool:
    value = document.get(key, False)
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    if not isinstance(value, bool):
        raise Invalid(f"{key} must be true or false")
    return value


def _case_hint(document: dict[str, Any], key: str) -> str:
    return next((f" ({other} must be written {key})" for other in document if other.lower() == key), "")
