"""Which container runtime the node has, by what rules it loads config, and from which directories."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from netready import yamlfile
from netready.cni.conflist import Version, config_files
from netready.config import CniSettings
from netready.host.facts import MOUNT_STALE, Unreadable
from netready.host.view import AgentHost
from netready.profile import Section

CONTAINERD, CRIO = "containerd", "cri-o"
_DEFAULT_CONF_DIR, _DEFAULT_BIN_DIR = "/etc/cni/net.d", "/opt/cni/bin"
# The first release of each runtime with libcni 1.2 and 1.3.
_LIBCNI_FROM = {CONTAINERD: ((2, 0), (2, 1)), CRIO: ((1, 31), (1, 33))}
_CONTAINERD_TABLES = (
    (),
    *(
        ("plugins", name, "cni")
        for name in ("cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime")
    ),
)
_CONTAINERD_KEYS = ("imports", "conf_dir", "bin_dir", "bin_dirs", "max_conf_num", "use_internal_loopback")
_CRIO_KEYS = ("network_dir", "plugin_dirs", "cni_default_network")


class Platform(Section, frozen=True):
    name: str
    hint: str = ""
    conf_dir: str = ""
    bin_dirs: tuple[str, ...] = ()
    containerd_config: str = ""


@dataclass(frozen=True)
class Runtime:
    name: str
    # Empty where it is not known; the newest rules then apply.
    version: str
    conf_dir: str
    bin_dirs: tuple[str, ...]
    bin_dirs_guessed: bool
    # None where the runtime's config, which can switch it off, was not seen.
    needs_loopback: bool | None
    max_files: int = 1
    default_network: str = ""

    @property
    def libcni(self) -> Version:
        release = _release(self.version)
        if self.name not in _LIBCNI_FROM:
            return (1, 1)
        if not release:
            return (1, 3)
        return (1, 1 + sum(release >= first for first in _LIBCNI_FROM[self.name]))


@cache
def platforms() -> tuple[Platform, ...]:
    path = Path(__file__).with_name("platforms.yaml")
    return yamlfile.load(path.read_bytes(), tuple[Platform, ...], str(path))


def detect(host: AgentHost, settings: CniSettings) -> Runtime:
    name, version = _identify(host, settings)
    platform, config = _platform(host, name, f"{name}://{version}" if version else "")
    conf_dir, bin_dirs = platform.conf_dir or _DEFAULT_CONF_DIR, platform.bin_dirs
    if config is not None:
        conf_dir = _first_path(config, "conf_dir", "network_dir") or _DEFAULT_CONF_DIR
        named = [path for key in ("bin_dirs", "plugin_dirs", "bin_dir") for path in _paths(config.get(key))]
        bin_dirs = tuple(dict.fromkeys(named)) or (_DEFAULT_BIN_DIR,)
    needs_loopback: bool | None = name != CRIO
    if name == CONTAINERD and not (0,) < _release(version) < (2,):
        if config is not None:
            needs_loopback = config.get("use_internal_loopback") is not True
        elif host.confined() or platform.name == "microk8s":
            needs_loopback = None
    max_files = (config or {}).get("max_conf_num", 1)
    return Runtime(
        name=name,
        version=version,
        conf_dir=posixpath.normpath(conf_dir if settings.conf_dir == "auto" else settings.conf_dir),
        bin_dirs=bin_dirs if settings.bin_dirs == "auto" else settings.bin_dirs,
        bin_dirs_guessed=settings.bin_dirs == "auto" and config is None,
        needs_loopback=needs_loopback,
        max_files=max_files if isinstance(max_files, int) else 1,
        default_network=str((config or {}).get("cni_default_network", "")),
    )


def _release(version: str) -> Version:
    match = re.match(r"v?(\d{1,6})\.(\d{1,6})", version)
    return (int(match[1]), int(match[2])) if match else ()


def _if_visible(read: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except Unreadable as error:
        if error.reason == MOUNT_STALE:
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
    openshift = next(platform for platform in platforms() if platform.hint == CRIO)
    crio = _if_visible(host.stat, "/run/crio/crio.sock") or _if_visible(
        config_files, host, openshift.conf_dir
    )
    return (CRIO if crio else CONTAINERD), ""


def _platform(host: AgentHost, name: str, reported: str) -> tuple[Platform, dict[str, Any] | None]:
    """The platform, and its runtime's config if that can be seen."""
    if name == CRIO and (named := _crio_config(host)):
        return platforms()[-1], named
    for platform in sorted(
        platforms(), key=lambda platform: bool(reported) and platform.hint not in reported
    ):
        if name == CONTAINERD and platform.containerd_config:
            config = _containerd_config(host, platform.containerd_config)
            # Docker's containerd has a config too, beside a Kubernetes that brings its own.
            if config is not None and (platform.hint or "k3s" not in reported):
                return platform, config
        if platform.conf_dir and _if_visible(config_files, host, platform.conf_dir):
            return platform, None
    return platforms()[-1], None


def _containerd_config(host: AgentHost, path: str) -> dict[str, Any] | None:
    """None unless the file and all that it imports can be read, as any of them can move the directories."""
    try:
        config = host.toml(path, _CONTAINERD_TABLES, _CONTAINERD_KEYS)
        if config is None:
            return None
        directory = posixpath.dirname(path)
        imports = config.get("imports", ["conf.d/*.toml"])
        for pattern in imports if isinstance(imports, list) else ():
            parent, glob = posixpath.split(posixpath.join(directory, str(pattern)))
            for entry in host.listing(parent) or ():
                if fnmatchcase(entry, glob):
                    config = config | (
                        host.toml(f"{parent}/{entry}", _CONTAINERD_TABLES, _CONTAINERD_KEYS) or {}
                    )
    except Unreadable as error:
        if error.reason == MOUNT_STALE:
            raise
        return None
    return config


def _crio_config(host: AgentHost) -> dict[str, Any]:
    drop_ins = _if_visible(host.listing, "/etc/crio/crio.conf.d") or ()
    config: dict[str, Any] = {}
    for path in ("crio.conf", *(f"crio.conf.d/{name}" for name in drop_ins)):
        config |= _if_visible(host.toml, f"/etc/crio/{path}", (("crio", "network"),), _CRIO_KEYS) or {}
    return config


def _paths(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [posixpath.normpath(path) for path in values if isinstance(path, str) and path.startswith("/")]


def _first_path(config: dict[str, Any], *keys: str) -> str:
    return next((path for key in keys for path in _paths(config.get(key))), "")
