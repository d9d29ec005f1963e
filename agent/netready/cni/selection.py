"""Picks the config file that the runtime would use."""

import posixpath
from dataclasses import dataclass, replace

from netready.cni import conflist, invoke
from netready.cni.conflist import Network
from netready.cni.gojson import Invalid
from netready.cni.runtime import CONTAINERD, CRIO, Runtime
from netready.host.facts import NOT_MOUNTED, Pending, Unreadable
from netready.host.view import AgentHost


@dataclass(frozen=True)
class Rejection:
    file: str
    reason: str
    cause: str


@dataclass(frozen=True)
class Selection:
    network: Network | None = None
    # With max_conf_num above 1, containerd also attaches every pod to these networks.
    extra: tuple[Network, ...] = ()
    rejected: tuple[Rejection, ...] = ()
    shadowed: tuple[str, ...] = ()


def select(host: AgentHost, runtime: Runtime) -> Selection:
    files = conflist.config_files(host, runtime.conf_dir)
    return (_first_files if runtime.name == CONTAINERD else _first_valid)(host, runtime, files)


def _first_files(host: AgentHost, runtime: Runtime, files: list[str]) -> Selection:
    """containerd has no fallback: one bad file among those that it reads fails them all."""
    count = runtime.max_files if runtime.max_files > 0 else len(files)
    networks = []
    for path in files[:count]:
        try:
            networks.append(conflist.load(host, path, runtime.libcni))
        except Invalid as error:
            others = tuple(other for other in files if other != path)
            return Selection(rejected=(Rejection(path, "ConfigInvalid", str(error)),), shadowed=others)
    return Selection(networks[0] if networks else None, tuple(networks[1:]), (), tuple(files[count:]))


def _first_valid(host: AgentHost, runtime: Runtime, files: list[str]) -> Selection:
    """CRI-O, like cri-dockerd, passes over a file that is bad or whose plugins do not answer."""
    rejected = []
    for index, path in enumerate(files):
        try:
            network = conflist.load(host, path, runtime.libcni)
        except Invalid as error:
            rejected.append(Rejection(path, "ConfigInvalid", str(error)))
            continue
        if runtime.name == CRIO and not network.name:
            network = replace(network, name=posixpath.basename(path))
        if runtime.default_network and network.name != runtime.default_network:
            continue
        if rejection := _check_plugins(host, runtime, network):
            rejected.append(rejection)
            continue
        return Selection(network, (), tuple(rejected), tuple(files[index + 1 :]))
    return Selection(rejected=tuple(rejected))


def _check_plugins(host: AgentHost, runtime: Runtime, network: Network) -> Rejection | None:
    """Says why the runtime would reject a network for its plugins, or returns None.

    A plugin that the agent cannot see or run is no reason for that, because the runtime may still run it.
    """
    for plugin in network.plugins:
        try:
            found = invoke.find(host, plugin.type, runtime.bin_dirs, runtime.bin_dirs_guessed)
            if found is None:
                cause = f"the plugin {plugin.type} is not in {', '.join(runtime.bin_dirs)}"
                return Rejection(network.file, "BinaryMissing", cause)
            if cause := invoke.why_not_runnable(host, *found):
                return Rejection(network.file, "BinaryNotRunnable", f"{found[0]} {cause}")
            answer = invoke.ask_version(host, *found)
            if cause := invoke.why_not_started(host, found[0], answer):
                return Rejection(network.file, "BinaryNotRunnable", f"{found[0]} {cause}")
            versions = invoke.supported_versions(answer)
        except Pending:
            continue
        except Unreadable as error:
            if error.reason not in (NOT_MOUNTED, invoke.NO_ANSWER):
                raise
            continue
        if versions and (network.version or "0.1.0") not in versions:
            cause = f"{found[0]} does not support cniVersion {network.version or '0.1.0'}"
            return Rejection(network.file, "VersionUnsupported", cause)
    return None
