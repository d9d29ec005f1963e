"""Gives a remedy that speaks of the CNI's pod the command for that pod, on this node.

The agent may not list pods, so the command selects the pod by the label in the CNI's profile.
"""

import contextlib
import posixpath
import re
from functools import partial

from msgspec.structs import replace

from netready.cni.chain import MULTUS_TYPES
from netready.model import Result
from netready.probes import cures
from netready.probes.context import Context
from netready.profiles import template
from netready.util.commands import joined, on_node, parts, quoted, shortened

# Under any data directory. k3s uses it only for the flannel that it runs itself.
_K3S_CONF_DIR = "/agent/etc/cni/net.d"
_THE_POD = re.compile(r"(the CNI's|flannel's) pod on this node")
# Each takes in the rest of its sentence, which the command then follows.
_ASKS = re.compile(r"(?:(?P<restart>[Rr]estart the CNI's pod on this node)|read its log)[^.]*\.")
_QUOTES_CLOSED = re.compile(r"""(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*+""", re.DOTALL)
# The owners of the probes that are about the primary network, whichever CNI that is.
_OF_ANY_CNI = ("node", "canary", "trial")


def is_k3s(context: Context) -> bool:
    """Whether k3s runs flannel inside its own process, so that there is no pod to restart."""
    runtime, calls = context.cni.runtime, context.cni.chain.calls
    own_directory = bool(runtime and runtime.conf_dir.endswith(_K3S_CONF_DIR))
    return own_directory and all(call.plugin.type == "flannel" for call in calls[:1])


def of_profile(context: Context, remedy: str) -> str:
    """A profile's own remedy, with its facts filled in. A part that needs a missing one is left out."""
    pieces = []
    for part in parts(remedy):
        with contextlib.suppress(template.MissingFact):
            pieces.append(template.expand_known(str(part), context.fact, partial(_written, bool(part.place))))
    return shortened(joined(*pieces))


def _written(in_command: bool, value: str, before: str) -> str:
    """Quotes that the profile has put round a fact undo its own, so only a plain word can stand there."""
    word = quoted(value)
    if in_command and word != value and not _QUOTES_CLOSED.fullmatch(before.partition("`")[2]):
        raise template.MissingFact(value)
    return word


def fitted(result: Result, owner: str, context: Context) -> Result:
    """`owner` is the first part of the probe's name."""
    if not _ASKS.search(result.remedy):
        return result
    in_k3s = is_k3s(context) and owner in (*_OF_ANY_CNI, "flannel")
    selector = _selector(owner, context)
    if in_k3s:
        restart = on_node("systemctl try-restart 'k3s*.service'")
        log = on_node("journalctl --no-pager -n 100 -u 'k3s*.service'")
    elif selector:
        restart, log = cures.restart(context, selector), cures.log_of(context, selector)
    elif _THE_POD.search(result.remedy):
        restart, log = cures.restart_by_hand(context), cures.among_pods_here(context)
    else:
        return result

    def with_commands(words: str) -> str:
        words = _ASKS.sub(lambda asked: joined(asked[0], restart if asked["restart"] else log), words)
        return _THE_POD.sub("the k3s or k3s-agent service on this node", words) if in_k3s else words

    pieces = (part if part.place else with_commands(part.text) for part in parts(result.remedy))
    return replace(result, remedy=shortened(joined(*pieces)))


def _selector(owner: str, context: Context) -> str | None:
    if owner not in _OF_ANY_CNI:
        return next((profile.pod_selector for profile, _ in context.profiles if profile.name == owner), None)
    if not context.cni.selection.network:
        # No profile applies to a config that cannot be loaded. Its name may tell, as in 10-calico.conflist.
        files = [posixpath.basename(one.file) for one in context.cni.selection.rejected[:1]]
        return cures.selector_of(context, *(re.sub(r"^\d+-|\.\w+$", "", file) for file in files))
    for call in context.cni.chain.calls:
        # Multus only hands the pod on to the CNI that sets the node up.
        if not call.primary or call.plugin.type in MULTUS_TYPES:
            continue
        for profile, matched in context.profiles:
            if matched is call and profile.pod_selector:
                return profile.pod_selector
    return None
