"""Does Windows' Host Networking Service (HNS) answer, and does it still have the node's networks?"""

from netready.host.facts import HnsNetworks
from netready.host.memory import Subject
from netready.model import Reason, Result, passed, skipped
from netready.names import MEMORY_ANNOTATION
from netready.probes import remedies
from netready.probes.context import Context
from netready.util.text import listed

HNS_UNREACHABLE = Reason(
    "HNSUnreachable",
    "Warning: Windows' Host Networking Service gives an error, or no answer.",
    "See whether the service hns is running. Its restart can lose pods' endpoints, so drain the node first.",
)
HNS_NETWORK_MISSING = Reason(
    "HNSNetworkMissing",
    "Warning: a network that the node's Host Networking Service once had is gone.",
    "Restart the CNI's agent on this node. On EKS and AKS, the next pod makes the network again. If it was "
    f"removed on purpose, remove the Node's annotation {MEMORY_ANNOTATION}.",
)


def _ask(context: Context) -> HnsNetworks:
    return context.host.hns_networks(context.timeout, context.pace)


def answers(context: Context) -> Result:
    """Warns if Windows' Host Networking Service does not answer."""
    if error := _ask(context).error:
        return HNS_UNREACHABLE.warned(f"the Host Networking Service does not answer: {error}")
    return passed("the Host Networking Service answers")


def networks(context: Context) -> Result:
    """Warns if a network that Windows' Host Networking Service once had is gone."""
    found = _ask(context)
    if found.error:
        return skipped("the Host Networking Service does not answer")
    for name in found.names:
        context.host.remember(Subject.HNS_NETWORK, name)
    # Some CNIs create their HNS network only for the first pod, so a network counts as missing only if the
    # agent has seen it before.
    seen = {name for subject, name in context.host.memory().seen if subject is Subject.HNS_NETWORK}
    if gone := sorted(seen.difference(found.names)):
        reason = HNS_NETWORK_MISSING.then(remedies.drop_annotation(context, MEMORY_ANNOTATION))
        return reason.warned(
            f"the Host Networking Service has lost {listed(gone)}", networks=list(found.names)
        )
    return passed("no network of the Host Networking Service is gone", networks=list(found.names))


BUILTINS = {"hns": answers, "hns-networks": networks}
