"""Finds a plugin's binary, and asks it for VERSION and STATUS, as libcni does."""

import errno
import json
import math
import os
import posixpath
from typing import Any

from netready.cni.conflist import Network, Plugin
from netready.host.facts import NOT_MOUNTED, TIMED_OUT, Exit, FileInfo, Pace, Unreadable
from netready.host.view import AgentHost

_OLD_PLUGIN_VERSIONS = ("0.1.0",)
NO_ANSWER = "TimedOut"
# A good answer to VERSION holds until the binary changes. A bad answer is retried soon, because a starting
# node may be waiting for it.
_VERSION_PACE = Pace(2, math.inf, 300)
NOT_EXECUTABLE, ON_NOEXEC = "is not executable", "is on a file system mounted noexec"


def find(host: AgentHost, name: str, bin_dirs: tuple[str, ...], guessed: bool) -> tuple[str, FileInfo] | None:
    """Returns the first regular file with a plugin's name, even one that cannot run, as libcni does."""
    hidden: list[Unreadable] = []
    system = host.conventions()
    for directory in bin_dirs if system.separator not in name else ():
        try:
            host.stat(directory)
        except Unreadable as error:
            if error.reason != NOT_MOUNTED:
                raise
            hidden.append(error)
            continue
        for suffix in system.program_suffixes:
            found = host.stat(path := posixpath.join(directory, name + suffix))
            if found and found.kind == "file":
                return path, found
    if hidden and (not guessed or len(hidden) == len(bin_dirs)):
        raise hidden[0]
    return None


def ask_version(host: AgentHost, path: str, info: FileInfo) -> Exit:
    answer = host.call_plugin(path, info.stamp, "VERSION", (), '{"cniVersion":"1.1.0"}', _VERSION_PACE)
    if answer.error == TIMED_OUT:
        # A machine that has just booted is often this slow, so a time-out says nothing about the plugin.
        raise Unreadable(NO_ANSWER, f"{path} did not answer VERSION in time")
    return answer


def supported_versions(answer: Exit) -> tuple[str, ...] | None:
    """Returns the CNI versions in a plugin's answer to VERSION, or None if the plugin named none."""
    document = output_of(answer)
    if not answer.ok:
        return _OLD_PLUGIN_VERSIONS if document.get("msg") == "unknown CNI_COMMAND: VERSION" else None
    versions = document.get("supportedVersions")
    if isinstance(versions, list) and versions:
        return tuple(map(str, versions))
    return ("0.1.0", "0.2.0") if document.get("cniVersion") == "0.2.0" else None


def ask_status(
    host: AgentHost,
    network: Network,
    plugin: Plugin,
    found: tuple[str, FileInfo],
    bin_dirs: tuple[str, ...],
    pace: Pace,
) -> Exit:
    stdin = json.dumps(plugin.config | {"name": network.name, "cniVersion": network.version}, sort_keys=True)
    return host.call_plugin(found[0], found[1].stamp, "STATUS", bin_dirs, stdin, pace)


def output_of(answer: Exit) -> dict[str, Any]:
    try:
        document = json.loads(answer.stdout)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def why_not_started(host: AgentHost, path: str, answer: Exit) -> str:
    """Says why a plugin's binary gave "exec format error".

    Any other failure gives the empty string, because the agent's own container may be its cause.
    """
    if answer.error != os.strerror(errno.ENOEXEC):
        return ""
    binary = host.binary(path)
    return "is built for another architecture" if binary and binary.foreign else "is damaged"


def why_not_runnable(host: AgentHost, path: str, info: FileInfo) -> str:
    """Says what would stop any process from running this file, or returns the empty string."""
    if not info.executable:
        suffix = host.conventions().program_suffixes[0]
        return NOT_EXECUTABLE if path.endswith(suffix) else f"cannot be run, as its name lacks {suffix}"
    if not info.size:
        return "is empty"
    binary = host.binary(path)
    if binary is None:
        return ""
    if binary.format == "other":
        return "is neither a program nor a script"
    if binary.truncated:
        return "is truncated"
    # A container's mount has flags of its own, so noexec counts only when the agent runs on the host.
    if binary.noexec and not host.confined():
        return ON_NOEXEC
    return ""
