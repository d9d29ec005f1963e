"""Asks each CNI plugin, with the CNI's STATUS call, whether it is ready to add pods."""

from netready.cni import conflist, invoke
from netready.host.facts import TIMED_OUT, Exit
from netready.host.memory import Subject
from netready.model import Reason, Result, passed, skipped, untested
from netready.names import PREFIX, Condition
from netready.probes import general
from netready.probes.context import Context
from netready.probes.daemons.sockets import SEE_DAEMON
from netready.util.text import listed

# A CNI plugin returns these error codes when it does not support cniVersion 1.1.0 or the STATUS call.
_CANNOT_ASK = (1, 4)
# These plugins of containernetworking/plugins need no daemon on the node.
_STANDALONE = ("bridge", "ptp", "portmap", "bandwidth", "firewall", "tuning", "sbr", "vrf", "loopback")
_LOCAL_IPAM = ("host-local", "static")

PLUGIN_NOT_AVAILABLE = Reason(
    "PluginNotAvailable", "The CNI plugin answers STATUS with code 50: it cannot add pods.", SEE_DAEMON
)
PLUGIN_CONNECTIVITY_LIMITED = Reason(
    "PluginConnectivityLimited",
    "The CNI plugin answers STATUS with code 51: it cannot add pods, and running pods may be cut off too.",
    SEE_DAEMON,
)
PLUGIN_STATUS_FAILED = Reason(
    "PluginStatusFailed", "The CNI plugin answers STATUS with an error other than 50 or 51.", SEE_DAEMON
)


_CODES = {
    50: (PLUGIN_NOT_AVAILABLE, "cannot add pods"),
    51: (PLUGIN_CONNECTIVITY_LIMITED, "cannot add pods, and running pods may have lost connectivity"),
}


def status(context: Context) -> Result:
    """Each plugin answers CNI's STATUS with success. It needs `cniVersion` 1.1.0."""
    network, runtime = context.network, context.runtime
    if (conflist.parse_version(network.version) or ()) < (1, 1, 0):
        if _needs_no_daemon(context):
            return passed(f"the plugin {context.main.plugin.type} has no daemon that must be ready")
        return skipped(
            "the plugins cannot be asked whether they are ready, as the config's cniVersion is below 1.1.0"
        )
    unasked = []
    for plugin in network.plugins:
        found = invoke.find(context.host, plugin.type, runtime.bin_dirs, runtime.bin_dirs_guessed)
        if not found or not invoke.ask_version(context.host, *found).ok:
            unasked.append(plugin.type)
            continue
        answer = invoke.ask_status(context.host, network, plugin, found, runtime.bin_dirs, context.pace)
        if answer.ok:
            context.remember_visible(Subject.STATUS, plugin.type)
        elif result := _failure(context, plugin.type, answer):
            return result
        else:
            unasked.append(plugin.type)
    if len(unasked) == len(network.plugins):
        return skipped(f"netready could not ask these plugins whether they are ready: {listed(unasked)}")
    result = passed("the plugins that could be asked say that they are ready", notAsked=unasked)
    # The first plugin makes the pod's interface, so answers from chained plugins such as portmap prove
    # nothing without its answer.
    return untested(result) if network.plugins[0].type in unasked else result


def _needs_no_daemon(context: Context) -> bool:
    """Whether the CNI config runs only plugins that need no daemon, and no matching profile probes one."""
    if not context.cni.routed_by_reference_plugin or context.main.plugin.ipam_type not in _LOCAL_IPAM:
        return False
    own = [probe for profile, _ in context.profiles if profile.match for probe in profile.probes]
    return all(call.plugin.type in _STANDALONE for call in context.cni.chain.calls) and not any(
        f"{PREFIX}{probe.condition}" == Condition.CNI_PLUGIN for probe in own
    )


def _failure(context: Context, name: str, answer: Exit) -> Result | None:
    said = invoke.output_of(answer)
    code = said.get("code") if isinstance(said.get("code"), int) else None

    # Inside the agent's container a plugin may not find its daemon's socket, and so fail on a healthy node. A
    # failure therefore counts only once the plugin has succeeded from here.
    believed = context.is_visible(Subject.STATUS, name)
    if code in _CANNOT_ASK or not believed or (answer.code is None and answer.error != TIMED_OUT):
        return None
    if answer.code is None or answer.code < 0:
        reason = general.TIMED_OUT if answer.code is None else general.PROBE_ERROR
        return reason.with_remedy(SEE_DAEMON).unknown(f"{name} did not answer STATUS")
    reason, meaning = _CODES.get(code or 0, (PLUGIN_STATUS_FAILED, "fails STATUS"))
    words = ": ".join(str(said[key]) for key in ("msg", "details") if said.get(key))
    # The plugin's error may quote a secret from the CNI config. It is redacted here, because the engine does
    # not redact those secrets for a profile that a vendor delivered in a ConfigMap.
    words = context.cni.secrets.strike(words)
    return reason.failed(f"{name} {meaning}" + (f": {words}" if words else ""), plugin=name, code=code)


BUILTINS = {"status": status}
