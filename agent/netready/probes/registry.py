"""Lists the modules that hold probes, and gathers what they define. A new module needs an entry here.

A module may define KINDS, for probes that take values from a profile, and BUILTINS, for probes that a profile
only names. Its FINDERS are probes that pass if a thing exists, which `absent` inverts. Every Reason at a
module's top level is gathered too.
"""

from collections.abc import Callable
from typing import Any, Literal, cast

from msgspec.structs import replace

from netready.model import Grade, Reason, Result, with_remedy
from netready.probes import general, remedies, scripts
from netready.probes.cni import attachments, binaries, bridge, config, ipam, state, status, visibility
from netready.probes.context import PROBE_INVALID, Context
from netready.probes.daemons import grpc, http, sockets
from netready.probes.kind import UNWANTED_PRESENT, Kind, KindChoice, absent, any_of
from netready.probes.node import files, forwarding, hns, kernel, links, sysctls, uplink
from netready.probes.packets import canary, diagnosis, judging, services, trial
from netready.probes.routing import peer_losses, peers, pod_routes, routes
from netready.probes.vendors import aws, calico, cilium
from netready.profiles import template
from netready.profiles.document import ProbeSpec, flaws_in

# The manual lists the kinds and the built-in checks in this order, which goes from the node outwards.
_MODULES = [
    *(uplink, links, sysctls, kernel, forwarding, files, hns),
    *(visibility, config, binaries, status, state, ipam, bridge, attachments),
    *(routes, pod_routes, peers, peer_losses),
    *(sockets, http, grpc, scripts),
    *(calico, cilium, aws),
    *(diagnosis, canary, judging, services, trial),
    general,
]

BUILTINS: dict[str, Callable[[Context], Result]] = {
    name: run for module in _MODULES for name, run in getattr(module, "BUILTINS", {}).items()
}
_PLAIN: list[Kind[Any]] = [
    *(kind for module in _MODULES for kind in getattr(module, "KINDS", ())),
    Kind(
        "builtin",
        cast(Any, Literal)[tuple(BUILTINS)],
        lambda context, name: BUILTINS[name](context),
        description="One of the checks that the built-in profiles use, by name. It takes no values.",
    ),
]
_ABSENT = absent([kind for module in _MODULES for kind in getattr(module, "FINDERS", ())])
KINDS = [*_PLAIN, _ABSENT, any_of([*_PLAIN, _ABSENT])]
_CHOICE = KindChoice(KINDS)
REASONS = [
    PROBE_INVALID,
    UNWANTED_PRESENT,
    *(value for module in _MODULES for value in vars(module).values() if isinstance(value, Reason)),
]
RISKS = frozenset(reason.code for reason in REASONS if reason.only_a_risk)

kinds_in = _CHOICE.named
kind_of = _CHOICE.kind
redacted = _CHOICE.redacted


def flaws_of(probe: ProbeSpec) -> list[str]:
    """Lists a probe's mistakes that `netready validate` reports, though they do not stop it from loading."""
    in_remedy = template.misspelt(probe.remedy or "")
    own = filter(None, (_CHOICE.flaw(probe), in_remedy and f"remedy: {in_remedy}"))
    return [*own, *flaws_in(when=probe.when, unless=probe.unless)]


def run(context: Context, probe: ProbeSpec) -> Result:
    if context.undecided:
        raise context.undecided.with_traceback(None)
    result = _CHOICE.judge(context, probe)
    if result.grade is Grade.FAIL:
        if remedy := remedies.of_profile(context, probe.remedy or ""):
            result = with_remedy(result, remedy)
        return replace(result, reason=probe.reason or result.reason)
    return result
