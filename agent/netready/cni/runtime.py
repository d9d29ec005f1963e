"""Finds the node's container runtime, the rules by which it loads CNI config, and its directories."""

import errno
import posixpath
import re
from collections.abc import Callable, Sized
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from netready.cni.conflist import Version, config_files
from netready.host.conventions import Conventions
from netready.host.facts import (
    CONFIG_TOO_COMPLEX,
    FILE_TOO_LARGE,
    MOUNT_STALE,
    NOT_RECORDED,
    NOT_TOML,
    PROBE_ERROR,
    READ_HUNG,
    Unreadable,
)
from netready.host.view import AgentHost
from netready.model import Node
from netready.profiles.settings import CniSettings
from netready.profiles.values import Section
from netready.util import yamlfile

CONTAINERD, CRIO = "containerd", "cri-o"
# These are each runtime's first releases with libcni 1.2 and with libcni 1.3.
_LIBCNI_FROM = {CONTAINERD: ((2, 0), (2, 1)), CRIO: ((1, 31), (1, 33))}
# containerd's CRI plugin has these names in version 1, version 2 and later versions of the config file.
_CRI_NAMES = ("cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime")
_CONTAINERD_KEYS = ("conf_dir", "bin_dir", "bin_dirs", "max_conf_num", "use_internal_loopback")
# The agent watches and rereads every path that a runtime's config names, so it accepts only this many config
# files, imports or plugin directories.
_MOST_PATHS = 64
# If the agent fails to read the runtime's config for one of these reasons, the runtime may still be using
# that config. The agent then reports the error, and does not guess the default CNI directories.
_MAY_HIDE_DIRECTORIES = (MOUNT_STALE, READ_HUNG, CONFIG_TOO_COMPLEX, FILE_TOO_LARGE, PROBE_ERROR)
# With these errors the runtime's config is absent or closed to the agent for good, so the agent goes on
# without it. Any other error, such as EIO, may hide a config that is in use, and is reported.
_OUT_OF_SIGHT = (
    errno.EACCES,
    errno.EPERM,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
)
_CRIO_KEYS = ("network_dir", "plugin_dirs", "cni_default_network")

_DEFAULT_PRESET = "kubeadm"
# This maps the key of a Node's label or annotation to a chart preset. The first match wins, because OpenShift
# also runs on the clouds and then has their labels too.
PRESET_BY_NODE_KEY = {
    "node.openshift.io/os_id": "openshift",
    "rke2.io/node-config-hash": "rke2",
    "k3s.io/node-config-hash": "k3s",
    "microk8s.io/cluster": "microk8s",
    "talos.dev/owned-labels": "talos",
    "cloud.google.com/gke-nodepool": "gke",
    "eks.amazonaws.com/nodegroup": "eks",
    "kubernetes.azure.com/cluster": "aks",
}
# The runtime's version chooses a preset only if no label or annotation does, because RKE2's containerd also
# has "k3s" in its version.
_PRESET_BY_RUNTIME_VERSION = {"k3s": "k3s", "rhaos": "openshift"}


class Platform(Section, frozen=True):
    name: str
    hint: str = ""
    conf_dir: str = ""
    bin_dirs: tuple[str, ...] = ()
    containerd_config: str = ""


@dataclass(frozen=True)
class Runtime:
    name: str
    # The runtime's version is empty if it is not known. The agent then assumes the newest release.
    version: str
    conf_dir: str
    bin_dirs: tuple[str, ...]
    bin_dirs_guessed: bool
    # `needs_loopback` says whether the runtime runs the loopback plugin's binary. It is None if that is not
    # known, as when the agent cannot see containerd's config, which may set use_internal_loopback.
    needs_loopback: bool | None
    max_files: int = 1
    default_network: str = ""
    # If the runtime's config is not valid TOML, `config_damage` says where. The CNI directories then come
    # from the tables that still parse.
    config_damage: str = ""

    @property
    def libcni(self) -> Version:
        release = _release(self.version)
        if self.name not in _LIBCNI_FROM:
            return (1, 1)
        if not release:
            return (1, 3)
        return (1, 1 + sum(release >= first for first in _LIBCNI_FROM[self.name]))


class _ConfigReader:
    """Reads the runtime's files, or as much of a damaged one as can be parsed."""

    def __init__(self, host: AgentHost) -> None:
        self.host = host
        self.damage = ""

    def toml(
        self, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> dict[str, Any] | None:
        try:
            return self.host.toml(path, tables, keys)
        except Unreadable as error:
            if error.reason != NOT_TOML:
                raise
            self.damage = self.damage or str(error)
        return self.host.toml_remains(path, tables, keys)


@cache
def platforms(folder: str = "") -> tuple[Platform, ...]:
    """Lists where Kubernetes distributions keep their CNI files. The last entry has the usual paths."""
    return yamlfile.load_shipped(Path(__file__).parent / folder / "platforms.yaml", tuple[Platform, ...])


def platforms_on(host: AgentHost) -> tuple[Platform, ...]:
    system = host.conventions()
    running = (Platform(name="running", containerd_config=path) for path in system.containerd_configs)
    return (*running, *platforms(system.folder))


def detect(host: AgentHost, settings: CniSettings) -> Runtime:
    name, version = _identify(host, settings)
    reader, system, standard = _ConfigReader(host), host.conventions(), platforms_on(host)[-1]
    try:
        (platform, config), refused = _platform(reader, name, version), False
    except Unreadable as error:
        if error.reason == MOUNT_STALE or "auto" in (settings.conf_dir, settings.bin_dirs):
            raise
        platform, config, refused = standard, None, True
    conf_dir, bin_dirs = platform.conf_dir or standard.conf_dir, platform.bin_dirs
    if config is not None:
        conf_dir = next(iter(_paths(system, config, "conf_dir", "network_dir")), standard.conf_dir)
        bin_dirs = _paths(system, config, "bin_dirs", "plugin_dirs", "bin_dir") or standard.bin_dirs[:1]
        if settings.bin_dirs == "auto":
            _limit(bin_dirs, f"the config of {name}", "plugin directories")
    needs_loopback = system.runs_loopback_plugin and {CONTAINERD: True, "docker": True, CRIO: False}.get(name)
    if needs_loopback and name == CONTAINERD and not (0,) < _release(version) < (2,):
        if config is not None:
            needs_loopback = config.get("use_internal_loopback") is not True
        elif refused or host.confined() or platform.name == "microk8s":
            needs_loopback = None
    max_files = (config or {}).get("max_conf_num", 1)
    return Runtime(
        name=name,
        version=version,
        conf_dir=system.resolved(conf_dir if settings.conf_dir == "auto" else settings.conf_dir),
        bin_dirs=bin_dirs if settings.bin_dirs == "auto" else tuple(map(system.spelled, settings.bin_dirs)),
        bin_dirs_guessed=settings.bin_dirs == "auto" and config is None,
        needs_loopback=needs_loopback,
        max_files=max_files if isinstance(max_files, int) else 1,
        default_network=str((config or {}).get("cni_default_network", "")),
        config_damage=reader.damage,
    )


def _release(version: str) -> Version:
    match = re.match(r"v?(\d{1,6})\.(\d{1,6})", version)
    return (int(match[1]), int(match[2])) if match else ()


def _if_visible(read: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except Unreadable as error:
        if error.reason in _MAY_HIDE_DIRECTORIES or error.errno not in (0, *_OUT_OF_SIGHT):
            raise
        return None


def _identify(host: AgentHost, settings: CniSettings) -> tuple[str, str]:
    node = host.node()
    name, _, version = (node.runtime if node else "").partition("://")
    if settings.runtime.lower() != "auto":
        chosen, _, chosen_version = settings.runtime.lower().replace("crio", CRIO).partition("://")
        return chosen, chosen_version or (version if chosen == name else "")
    if name:
        return name, version
    crio = any(
        _if_visible(host.stat, "/run/crio/crio.sock") or _if_visible(config_files, host, platform.conf_dir)
        for platform in platforms_on(host)
        if platform.hint == CRIO
    )
    return (CRIO if crio else CONTAINERD), ""


def _platform(reader: _ConfigReader, name: str, version: str) -> tuple[Platform, dict[str, Any] | None]:
    """Returns the node's distribution from platforms.yaml, and the runtime's CNI settings if readable."""
    known = platforms_on(reader.host)
    if name == CRIO and (named := _crio_config(reader)):
        return known[-1], named
    reported = f"{name}://{version}" if version else ""
    for platform in sorted(known, key=lambda platform: bool(reported) and platform.hint not in reported):
        # k3s brings its own containerd. On such a node, the config at the usual path may be Docker's.
        if name == CONTAINERD and platform.containerd_config and (platform.hint or "k3s" not in reported):
            config = _if_visible(_containerd_config, reader, platform.containerd_config, _release(version))
            if config is not None:
                return platform, config
        if platform.conf_dir and _if_visible(config_files, reader.host, platform.conf_dir):
            return platform, None
    return known[-1], None


def _containerd_config(reader: _ConfigReader, path: str, release: Version) -> dict[str, Any] | None:
    """Returns containerd's CNI settings, or None if the file or any of its imports cannot be read.

    Any one of those files can change the CNI directories, so settings from only some of them could be wrong.
    """
    versions = _containerd_files(reader, path)
    if versions is None:
        return None
    if not release or release >= (2, 3):
        return _migrated_file_by_file(reader, versions)
    return _migrated_as_a_whole(reader, versions) if release >= (2,) else _never_migrated(reader, versions)


def _containerd_files(reader: _ConfigReader, path: str) -> dict[str, int] | None:
    """Maps containerd's config and its imports, in the order of loading, to their `version`, or to 0.

    Only imports that a file states are followed. Since 2.2, `containerd config default` prints an import of
    conf.d/*.toml, but containerd loads that only if the config file has the line
    (cmd/containerd/server/config).
    """
    files, versions, patterns = [path], {}, []
    for file in files:
        top = reader.toml(file, ((),), ("version", "imports", "disabled_plugins"))
        # A config that disables CRI belongs to some other containerd, such as Docker's.
        if top is None or any(name in _strings(top.get("disabled_plugins")) for name in _CRI_NAMES):
            return None
        versions[file] = stated if isinstance(stated := top.get("version"), int) else 0
        for pattern in _strings(top.get("imports")):
            patterns.append(pattern)
            _limit(patterns, path, "imports")
            files += [found for found in _imported(reader.host, file, pattern) if found not in files]
            _limit(files, path, "files")
    return versions


def _never_migrated(reader: _ConfigReader, versions: dict[str, int]) -> dict[str, Any]:
    """Merges the files' CNI settings as containerd does before 2.0.

    A file that sets any key of a plugin replaces that plugin's whole table.
    """
    config: dict[str, Any] = {}
    version = 1
    for file, stated in versions.items():
        version = stated or version
        names = _CRI_NAMES[1:2] if version == 2 else _CRI_NAMES[:1]
        if reader.toml(file, (("plugins",),), names):
            config = {}
        config |= _cni_table(reader, file, names)
    return config


def _migrated_as_a_whole(reader: _ConfigReader, versions: dict[str, int]) -> dict[str, Any]:
    """Merges the files' CNI settings as containerd 2.0 to 2.2 do.

    Tables under the CRI plugin's older names count only if the merged config has version 2.
    """
    merged_version = [3, *(stated for stated in versions.values() if stated > 1)][-1]
    config: dict[str, Any] = {}
    for with_older in (True, False) if merged_version == 2 else (False,):
        for file in versions:
            config |= _migrated_table(reader, file, with_older)
    return config


def _migrated_file_by_file(reader: _ConfigReader, versions: dict[str, int]) -> dict[str, Any]:
    """Merges the files' CNI settings as containerd does from 2.3 on.

    Tables under the CRI plugin's older names count in every file whose version is below 4.
    """
    config: dict[str, Any] = {}
    for file, stated in versions.items():
        config |= _migrated_table(reader, file, with_older=stated < 4)
    return config


def _migrated_table(reader: _ConfigReader, file: str, with_older: bool) -> dict[str, Any]:
    wanted, other = (_CRI_NAMES, _CRI_NAMES[2:]) if with_older else (_CRI_NAMES[2:], _CRI_NAMES)
    try:
        return _cni_table(reader, file, wanted)
    except Unreadable as error:
        if error.reason != NOT_RECORDED:
            raise
        # Older releases of netready asked for containerd's CNI table under another list of plugin names.
        # Their snapshots hold only that read, so a replay falls back to it.
        return _cni_table(reader, file, other)


def _cni_table(reader: _ConfigReader, file: str, names: tuple[str, ...]) -> dict[str, Any]:
    return reader.toml(file, tuple(("plugins", name, "cni") for name in names), _CONTAINERD_KEYS) or {}


def _limit(paths: Sized, owner: str, what: str) -> None:
    if len(paths) > _MOST_PATHS:
        raise Unreadable(CONFIG_TOO_COMPLEX, f"{owner} is over the limit of {_MOST_PATHS} {what}")


def _imported(host: AgentHost, importer: str, pattern: str) -> list[str]:
    path = host.conventions().resolved(pattern, posixpath.dirname(importer))
    parent, glob = posixpath.split(path)
    if "*" not in glob or "*" in parent:
        return [path]
    return [f"{parent}/{entry}" for entry in host.listing(parent) or () if fnmatchcase(entry, glob)]


def _crio_config(reader: _ConfigReader) -> dict[str, Any]:
    drop_ins = _if_visible(reader.host.listing, "/etc/crio/crio.conf.d") or ()
    _limit(drop_ins, "/etc/crio/crio.conf.d", "files")
    config: dict[str, Any] = {}
    for path in ("crio.conf", *(f"crio.conf.d/{name}" for name in drop_ins)):
        config |= _if_visible(reader.toml, f"/etc/crio/{path}", (("crio", "network"),), _CRIO_KEYS) or {}
    return config


def _strings(value: Any) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _paths(system: Conventions, config: dict[str, Any], *keys: str) -> tuple[str, ...]:
    """Returns the absolute paths that the runtime's config has under `keys`, in order and without repeats."""
    named = (path for key in keys for path in _strings(config.get(key)) if system.is_absolute(path))
    return tuple(dict.fromkeys(map(system.resolved, named)))


def preset_for(node: Node | None) -> str:
    """Chooses the chart's preset by the labels and annotations that the node's platform puts on the Node."""
    if node is None:
        return _DEFAULT_PRESET
    by_key = [
        preset for key, preset in PRESET_BY_NODE_KEY.items() if key in node.labels or key in node.annotations
    ]
    by_runtime = [preset for part, preset in _PRESET_BY_RUNTIME_VERSION.items() if part in node.runtime]
    return [*by_key, *by_runtime, _DEFAULT_PRESET][0]
