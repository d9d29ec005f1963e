"""The runtime goes by the config that it read at its start, whatever has become of the file since."""

from netready.model import Grade, Reason, Result, passed
from netready.probes.context import Context

RUNTIME_CONFIG_INVALID = Reason(
    "RuntimeConfigInvalid",
    "The runtime's config cannot be parsed. A warning, or Unknown if the CNI's files are not found.",
    "Repair that file: the runtime still has its old settings, but may not start again.",
    only_a_risk=True,
)


def parses(context: Context) -> Result:
    """Warns if the container runtime's config is damaged."""
    if damage := context.runtime.config_damage:
        return RUNTIME_CONFIG_INVALID.warned(damage, runtime=context.runtime.name)
    return passed("nothing is known to be wrong with the runtime's config")


def unless_guessed(context: Context, result: Result) -> Result:
    """A fault in directories that the runtime may not be using is no fault."""
    if result.grade is not Grade.FAIL:
        return result
    cni, damage = context.settings.cni, context.runtime.config_damage
    setting = cni.bin_dirs if result.reason.startswith("Binary") else cni.conf_dir
    if not damage or setting != "auto":
        return result
    message = f"{damage}, so the runtime's directories are a guess; by that guess, {result.message}"
    return RUNTIME_CONFIG_INVALID.unknown(message, **result.evidence)


BUILTINS = {"runtime-config": parses}
