"""Does the plugin say, when asked for STATUS, that it can serve ADD?"""

from netready.cni import conflist, invoke
from netready.host.facts import TIMED_OUT, Exit
from netready.model import Result, failed, passed, skipped, unknown
from netready.names import Condition
from netready.probes.context import Context
from netready.probes.kinds.daemons import SEE_DAEMON
from netready.text import listed

_CODES = {
    50: ("PluginNotAvailable", "cannot add pods"),
    51: ("PluginConnectivityLimited", "cannot add pods, and running pods may have lost connectivity"),
}
_OTHER_FAILURE = ("PluginStatusFailed", "fails STATUS")
# The plugin predates STATUS, or the version that has it.
_CANNOT_ASK = (1, 4)


def status(context: Context) -> Result:
    network, runtime = context.network, context.runtime
    if (conflist.parse_version(network.version) or ()) < (1, 1, 0):
        if context.site.routed_by_reference_plugin and not context.main.caller:
            return passed(f"{context.main.plugin.type} needs no daemon")
        return skipped("STATUS needs cniVersion 1.1.0")
    unasked = []
    for plugin in network.plugins:
        found = invoke.find(context.host, plugin.type, runtime.bin_dirs, runtime.bin_dirs_guessed)
        if not found or not invoke.ask_version(context.host, *found).ok:
            unasked.append(plugin.type)
            continue
        answer = invoke.ask_status(context.host, network, plugin, found, runtime.bin_dirs, context.pace)
        if answer.ok:
            context.host.remember(f"STATUS {plugin.type}")
        elif result := _failure(context, plugin.type, answer):
            return result
        else:
            unasked.append(plugin.type)
    if len(unasked) == len(network.plugins):
        return skipped(f"{listed(unasked)} cannot be asked for STATUS from here")
    return passed("STATUS succeeds", notAsked=unasked)


def _failure(context: Context, name: str, answer: Exit) -> Result | None:
    said = invoke.output_of(answer)
    code = said.get("code") if isinstance(said.get("code"), int) else None
    reasons = [reason for reason, _ in (*_CODES.values(), _OTHER_FAILURE)]
    # In the agent's container a plugin may not find its daemon's socket, and say so on a healthy node.
    believed = context.believes(f"STATUS {name}", Condition.CNI_PLUGIN, *reasons)
    if code in _CANNOT_ASK or not believed or (answer.code is None and answer.error != TIMED_OUT):
        return None
    if answer.code is None or answer.code < 0:
        return unknown(
            "TimedOut" if answer.code is None else "ProbeError", f"{name} did not answer STATUS", SEE_DAEMON
        )
    reason, meaning = _CODES.get(code or 0, _OTHER_FAILURE)
    words = ": ".join(str(said[key]) for key in ("msg", "details") if said.get(key))
    return failed(
        reason, f"{name} {meaning}" + (f": {words}" if words else ""), SEE_DAEMON, plugin=name, code=code
    )
