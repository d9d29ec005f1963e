"""Without a sight of the CNI's config and plugins, the agent cannot say that a pod would get a network."""

from collections.abc import Iterator
from contextlib import contextmanager

from netready.cni import presets
from netready.host.facts import NOT_MOUNTED, Unreadable
from netready.model import Reason, Result
from netready.probes.context import Context, Done

CNI_NOT_MOUNTED = Reason(
    "CNINotMounted",
    "The CNI's config or plugins are not mounted into the agent's pod, so it cannot judge the node. A "
    "start-up taint then stays for timing.startupTimeout.",
    "Install the chart with {preset:the preset that the message names}. If it has that already, add the "
    "directory to hostMounts.add, and name it in cni.confDir or cni.binDirs.",
)


def cannot_see(context: Context, what: str, cause: str) -> Result:
    preset = presets.fitting(context.host.node())
    message = f"cannot see the CNI {what}; use the chart's preset={preset}, or else hostMounts.add: {cause}"
    return CNI_NOT_MOUNTED.about(preset=f"preset={preset}").unknown(message, preset=preset)


@contextmanager
def required(context: Context, what: str) -> Iterator[None]:
    """A path that is not mounted ends the probe as Unknown, where any other probe would be skipped."""
    try:
        yield
    except Unreadable as error:
        if error.reason != NOT_MOUNTED:
            raise
        raise Done(cannot_see(context, what, str(error))) from None
