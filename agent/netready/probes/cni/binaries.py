"""Checks that each CNI plugin binary that a new pod needs is installed, can run, and is new enough."""

import contextlib
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from netready.cni import chain, invoke, runtime
from netready.cni.chain import Call
from netready.host.facts import NOT_MOUNTED, FileInfo, Pending, Unreadable
from netready.host.memory import Subject
from netready.model import Reason, Result, passed, restart_pod
from netready.probes import remedies
from netready.probes.cni import visibility
from netready.probes.context import Context, first_fault
from netready.util.commands import filled, on_node
from netready.util.text import listed

# containerd's built-in loopback config has this cniVersion.
_LOOPBACK_VERSION = "0.3.1"


BINARY_MISSING = Reason(
    "BinaryMissing",
    "A CNI plugin that every new pod needs is not in the runtime's plugin directory.",
    (
        "Install {binary:the plugin that the message names} in {directory:the runtime's plugin directory}.",
        "If the runtime looks elsewhere, set cni.binDirs.",
        restart_pod("If the CNI brings that plugin, restart {pod}."),
    ),
)
BINARY_NOT_RUNNABLE = Reason(
    "BinaryNotRunnable",
    "A plugin is empty, truncated, not executable, on a noexec mount or for another architecture.",
    restart_pod("Install {path:the plugin} again. If the CNI brings it, restart {pod}."),
)
VERSION_UNSUPPORTED = Reason(
    "VersionUnsupported",
    "A plugin does not support the config's cniVersion.",
    "Upgrade {path:the plugin}, or set cniVersion in the config to {version:one that it supports}.",
)


@dataclass(frozen=True)
class Need:
    """A CNI plugin binary that is run when a pod's network is set up (the CNI's ADD call)."""

    name: str
    why: str
    version: str
    bin_dirs: tuple[str, ...]
    # `certain` is false for a binary that may be run from another directory, or never. If that binary is
    # missing, the probe only warns.
    certain: bool = True


def needs(context: Context) -> list[Need]:
    calls = list(context.cni.chain.calls if context.network else ())
    for network in context.cni.selection.extra:
        calls += chain.follow(context.host, network).calls
    found = [need for call in calls for need in needs_of(context, call)]
    if context.runtime.needs_loopback is not False:
        why = f"{context.runtime.name} runs it for every pod"
        certain = bool(context.runtime.needs_loopback)
        found.append(Need("loopback", why, _LOOPBACK_VERSION, context.runtime.bin_dirs, certain))
    return list(dict.fromkeys(found))


def needs_of(context: Context, call: Call) -> list[Need]:
    plugin, version = call.plugin, call.network.version or "0.1.0"
    bin_dirs = tuple(dict.fromkeys(call.extra_bin_dirs + context.runtime.bin_dirs))
    why = f"{call.caller} delegates to it" if call.caller else f"{call.network.file} names it"
    found = [Need(plugin.type, why, version, bin_dirs)]
    said = {profile.ipam for profile, matched in context.profiles if matched and matched.plugin is plugin}
    certain = plugin.type in chain.INTERFACE_PLUGINS or "binary" in said
    if plugin.ipam_type and plugin.type != "flannel" and "internal" not in said and (certain or call.primary):
        found.append(Need(plugin.ipam_type, f"it is the IPAM of {plugin.type}", version, bin_dirs, certain))
    return found


def locate(context: Context, need: Need) -> tuple[str, FileInfo] | None:
    # Multus may name an extra plugin directory. The search passes over that directory if it is not mounted
    # into the agent's pod.
    guessed = context.runtime.bin_dirs_guessed or need.bin_dirs != context.runtime.bin_dirs
    return invoke.find(context.host, need.name, need.bin_dirs, guessed)


def present(context: Context) -> Result:
    """Every plugin that the selected config runs is a whole, executable file in the runtime's plugin
    directories.
    """
    with visibility.required(context, "plugins"):
        found = judge_needs(context, [need for need in needs(context) if _can_judge(context, need)])
    return visibility.unless_guessed(context, found, context.settings.cni.bin_dirs)


def _can_judge(context: Context, need: Need) -> bool:
    """Returns False for an optional plugin binary whose directory is not mounted into the agent's pod."""
    try:
        locate(context, need)
    except Unreadable as error:
        return need.certain or error.reason != NOT_MOUNTED
    return True


def may_be_elsewhere(context: Context) -> bool:
    """Whether the CNI plugins may be in a directory that the agent does not know of.

    That is so if the agent had to guess the plugin directories, and has never seen a file in them.
    """
    bin_dirs = context.runtime.bin_dirs
    return _is_unproven_guess(context) and not any(_holds_files(context, path) for path in bin_dirs)


def _is_unproven_guess(context: Context) -> bool:
    directories = ":".join(context.runtime.bin_dirs)
    return context.runtime.bin_dirs_guessed and not context.is_visible(Subject.BINARIES, directories)


def _holds_files(context: Context, directory: str) -> bool:
    try:
        return bool(context.host.listing(directory))
    except Unreadable as error:
        if error.reason != NOT_MOUNTED:
            raise
        return False


def judge_needs(context: Context, wanted: list[Need]) -> Result:
    located = {need: locate(context, need) for need in wanted}
    if any(located.values()):
        context.remember_visible(Subject.BINARIES, ":".join(context.runtime.bin_dirs))
    elif _is_unproven_guess(context):
        raise Unreadable(
            NOT_MOUNTED, "no plugin is in the mounted directories, so theirs is probably not mounted"
        )
    names = dict.fromkeys(need.name for need in located)
    return first_fault(_unusable(context, located)) or passed(
        f"the plugins that the config needs are installed: {listed(names, 10)}"
    )


def _unusable(context: Context, located: dict[Need, tuple[str, FileInfo] | None]) -> Iterator[Result]:
    for need, found in sorted(located.items(), key=lambda pair: not pair[0].certain):
        if found is None:
            message, reason = _missing(context, need)
            grade = reason.failed if need.certain else reason.warned
            yield grade(
                message, subject=[need.name, *need.bin_dirs], binary=need.name, searched=list(need.bin_dirs)
            )
        elif cause := invoke.why_not_runnable(context.host, *found):
            reason = _not_runnable(found[0], cause)
            grade = reason.failed if need.certain else reason.warned
            yield grade(f"{found[0]} {cause}", subject=[found[0], cause], path=found[0], size=found[1].size)


def _not_runnable(path: str, cause: str) -> Reason:
    if cause == invoke.NOT_EXECUTABLE:
        return BINARY_NOT_RUNNABLE.with_remedy("Make it executable.", on_node("chmod +x -- {}", path))
    if cause == invoke.ON_NOEXEC:
        words = "Let programs run from that file system, in /etc/fstab too."
        return BINARY_NOT_RUNNABLE.with_remedy(words, remedies.remount(path, "bind,exec"))
    return BINARY_NOT_RUNNABLE.about(path=path)


def _missing(context: Context, need: Need) -> tuple[str, Reason]:
    where = need.bin_dirs[0] if context.runtime.bin_dirs_guessed else ", ".join(need.bin_dirs)
    message = f"the plugin {need.name} is not in {where}, and {need.why}"
    directory = next(iter(context.runtime.bin_dirs), where)
    usual = tuple(path for platform in runtime.platforms_on(context.host) for path in platform.bin_dirs)
    with contextlib.suppress(Unreadable):
        if elsewhere := invoke.find(context.host, need.name, usual, guessed=True):
            words = filled(
                "It is at {}, where the runtime does not look. Install it in {}.", elsewhere[0], directory
            )
            copy = on_node("install -D -m 755 -- {} {}", elsewhere[0], posixpath.join(directory, need.name))
            return message, BINARY_MISSING.with_remedy(words, copy)
    return message, BINARY_MISSING.about(binary=need.name, directory=directory)


def versions(context: Context) -> Result:
    """Every plugin starts, and says that it supports the config's `cniVersion`."""
    silent: dict[str, str] = {}
    if fault := first_fault(_version_faults(context, silent)):
        return fault
    if silent:
        message = (
            f"no plugin rejects the config's cniVersion, but netready could not ask {listed(silent)} "
            "for the supported versions"
        )
        return passed(message, notAsked=silent)
    return passed("every plugin supports the config's cniVersion")


def _version_faults(context: Context, silent: dict[str, str]) -> Iterator[Result]:
    """Yields a failure for each CNI plugin that cannot start, or does not support the config's cniVersion.

    A plugin that does not answer the VERSION call is entered in `silent`, with the cause.
    """
    unanswered: Exception | None = None
    for need in needs(context):
        found = locate(context, need)
        if not found or not need.certain:
            continue
        try:
            answer = invoke.ask_version(context.host, *found)
        except (Pending, Unreadable) as error:
            # One plugin's pending answer does not stop the loop, so that all plugins are asked in parallel.
            unanswered = error
            continue
        path, supported = found[0], invoke.supported_versions(answer)
        if cause := invoke.why_not_started(context.host, path, answer):
            yield _not_runnable(path, cause).failed(
                f"{path} {cause}", subject=[path, cause], path=path, error=answer.error
            )
        elif supported is None:
            # A plugin that gives no answer is not failed. It may need the host's loader or libraries, which
            # the agent's container lacks.
            silent[need.name] = answer.error or f"exit code {answer.code}"
        elif need.version not in supported:
            message = f"{path} does not support cniVersion {need.version}"
            reason = (
                VERSION_UNSUPPORTED.about(path=path, version=supported[-1])
                if supported
                else VERSION_UNSUPPORTED
            )
            yield reason.failed(message, subject=[path, need.version], path=path, supported=list(supported))
    if unanswered:
        raise unanswered.with_traceback(None)


BUILTINS = {"binaries": present, "versions": versions}
