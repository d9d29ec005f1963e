"""Finishes a remedy for this node: fills in a profile's facts, and adds the commands for the CNI's pod.

The agent may not list pods, so the command selects the pod by the label in the CNI's profile.
"""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from functools import partial

from netready.cni.chain import MULTUS_TYPES
from netready.model import K3S_SERVICE, PodAdvice, RemedyPiece, Result, with_remedy
from netready.probes import cures
from netready.probes.context import Context
from netready.profiles import template
from netready.util.commands import joined, on_node, parts, quoted, shortened

# k3s keeps the config of its embedded flannel here, under whichever data directory it was given.
_K3S_CONF_DIR = "/agent/etc/cni/net.d"
# The manual promises vendors a command for these phrases in their own remedies (see `podSelector`). A match
# runs to the end of the phrase's sentence, where the command goes.
_VENDOR_PHRASE = re.compile(
    r"(?:(?P<restart>[Rr]estart the CNI's pod on this node)|read its log).*?(?:\.(?=\s)|$)"
)
_VENDOR_POD = re.compile(r"(the CNI's|flannel's) pod on this node")
_QUOTES_CLOSED = re.compile(r"""(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*+""", re.DOTALL)
# Probes whose names start with these words are about the primary network, whichever CNI provides it.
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
    """Quotes a fact's value. Inside quotes of the profile's own, that quoting would come undone, so a value
    that needs quoting is treated there as missing.
    """
    word = quoted(value)
    if in_command and word != value and not _QUOTES_CLOSED.fullmatch(before.partition("`")[2]):
        raise template.MissingFact(value)
    return word


def with_pod_commands(result: Result, owner: str, context: Context) -> Result:
    """Follows each piece of advice about the CNI's pod with its command.

    `owner` is the first part of the probe's name, which is usually the name of its profile.
    """
    if not result.remedy:
        return result
    pieces = result.remedy_pieces or tuple(_pieces_of_vendor_remedy(result.remedy))
    remedy = result.remedy
    if any(isinstance(piece, PodAdvice) for piece in pieces):
        remedy = shortened(
            joined(*(_with_command(p, owner, context) if isinstance(p, PodAdvice) else p for p in pieces))
        )
    return with_remedy(result, remedy)


def _pieces_of_vendor_remedy(remedy: str) -> Iterator[RemedyPiece]:
    """A profile or a Python probe gives its remedy as plain text, and asks for a command by a phrase."""
    for part in parts(remedy):
        if part.place:
            yield str(part)
            continue
        start = 0
        for phrase in _VENDOR_PHRASE.finditer(part.text):
            words, start = part.text[start : phrase.end()].strip(), phrase.end()
            yield PodAdvice(
                "restart" if phrase["restart"] else "log", words, _VENDOR_POD.sub(K3S_SERVICE, words)
            )
        yield part.text[start:].strip()


def _with_command(advice: PodAdvice, owner: str, context: Context) -> str:
    restarts = advice.action == "restart"
    if is_k3s(context) and owner in (*_OF_ANY_CNI, "flannel"):
        command = "systemctl try-restart" if restarts else "journalctl --no-pager -n 100 -u"
        return joined(advice.words_for_k3s, on_node(f"{command} 'k3s*.service'"))
    if selector := _selector(owner, context):
        return joined(advice, (cures.restart if restarts else cures.log_of)(context, selector))
    if not advice.names_the_pod:
        return advice.words
    return joined(advice, (cures.restart_by_hand if restarts else cures.among_pods_here)(context))


def _selector(owner: str, context: Context) -> str | None:
    if owner not in _OF_ANY_CNI:
        return next((profile.pod_selector for profile, _ in context.profiles if profile.name == owner), None)
    if not context.cni.selection.network:
        # No profile applies to a config that cannot be loaded. Its name may tell, as in 10-calico.conflist.
        files = [posixpath.basename(rejection.file) for rejection in context.cni.selection.rejected[:1]]
        return cures.selector_of(context, *(re.sub(r"^\d+-|\.\w+$", "", file) for file in files))
    for call in context.cni.chain.calls:
        # Multus only hands the pod on to the CNI that sets the node up.
        if not call.primary or call.plugin.type in MULTUS_TYPES:
            continue
        for profile, matched in context.profiles:
            if matched is call and profile.pod_selector:
                return profile.pod_selector
    return None
