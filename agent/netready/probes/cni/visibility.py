"""Checks that the agent can see the CNI's config and plugins, and looks where the container runtime does.

A running runtime keeps the settings that it read at its start. If its config file has been damaged since, the
agent can only guess which CNI directories it uses.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from netready.cni import runtime
from netready.host.facts import NOT_MOUNTED, Unreadable
from netready.model import Grade, Reason, Result, passed
from netready.probes.context import Context, Done

CNI_NOT_MOUNTED = Reason(
    "CNINotMounted",
    "The CNI's config or plugins are not mounted into the agent's pod, so it cannot judge the node. A "
    "start-up taint then stays for timing.startupTimeout.",
    "Install the chart with {preset:the preset that the message names}. If it has that already, add the "
    "directory to hostMounts.add, and name it in cni.confDir or cni.binDirs.",
)
RUNTIME_CONFIG_INVALID = Reason(
    "RuntimeConfigInvalid",
    "The container runtime's config cannot be parsed. This only warns, but the condition is Unknown if the "
    "agent cannot find the CNI's files without it.",
    "Repair that file: the runtime still has its old settings, but may not start again.",
    only_a_risk=True,
)


def cannot_see(context: Context, what: str, cause: str) -> Result:
    preset = runtime.preset_for(context.host.node())
    message = f"cannot see the CNI {what}; use the chart's preset={preset}, or else hostMounts.add: {cause}"
    return CNI_NOT_MOUNTED.about(preset=f"preset={preset}").unknown(message, preset=preset)


@contextmanager
def required(context: Context, what: str) -> Iterator[None]:
    """Ends the probe as Unknown, instead of the usual skipped, if it reads a path that is not mounted."""
    try:
        yield
    except Unreadable as error:
        if error.reason != NOT_MOUNTED:
            raise
        raise Done(cannot_see(context, what, str(error))) from None


def parses(context: Context) -> Result:
    """Warns if the container runtime's config is damaged."""
    if damage := context.runtime.config_damage:
        return RUNTIME_CONFIG_INVALID.warned(damage, runtime=context.runtime.name)
    return passed("nothing is known to be wrong with the runtime's config")


def unless_guessed(context: Context, result: Result, setting: object) -> Result:
    """Turns a failure into Unknown if the CNI directories are a guess, as the runtime's config is damaged.

    `setting` is the operator's cni.confDir or cni.binDirs. Unless it is `auto`, nothing was guessed.
    """
    if result.grade is not Grade.FAIL:
        return result
    damage = context.runtime.config_damage
    if not damage or setting != "auto":
        return result
    message = f"{damage}, so the runtime's directories are a guess; by that guess, {result.message}"
    return RUNTIME_CONFIG_INVALID.unknown(message, **result.evidence)


BUILTINS = {"runtime-config": parses}
