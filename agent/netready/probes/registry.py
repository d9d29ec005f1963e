"""Collects what the files of this folder define, so that a new probe needs no entry anywhere else.

A file may define KINDS, for probes that take values from a profile, and BUILTINS, for those that a
profile only names. Every Reason at its top level is collected too.
"""

import contextlib
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, Literal, cast

from msgspec.structs import replace

from netready import probes
from netready.host.facts import Pending
from netready.model import Grade, Reason, Result
from netready.probes import remedies
from netready.probes.context import Context, Done
from netready.probes.kind import Kind
from netready.profiles.document import Probe

_MODULES = [
    importlib.import_module(found.name)
    for found in pkgutil.iter_modules(probes.__path__, f"{probes.__name__}.")
    if found.name != __name__
]

BUILTINS: dict[str, Callable[[Context], Result]] = {
    name: run for module in _MODULES for name, run in getattr(module, "BUILTINS", {}).items()
}
KINDS: list[Kind[Any]] = [
    *(kind for module in _MODULES for kind in getattr(module, "KINDS", ())),
    Kind("builtin", cast(Any, Literal)[tuple(BUILTINS)], lambda context, name: BUILTINS[name](context)),
]
REASONS = [value for module in _MODULES for value in vars(module).values() if isinstance(value, Reason)]
RISKS = frozenset(reason.code for reason in REASONS if reason.only_a_risk)


def kinds_in(probe: Probe) -> list[Kind[Any]]:
    return [kind for kind in KINDS if getattr(probe, kind.key) is not None]


def kind_of(probe: Probe) -> Kind[Any]:
    return kinds_in(probe)[0]


def run(context: Context, probe: Probe) -> Result:
    if context.undecided:
        raise context.undecided.with_traceback(None)
    kind = kind_of(probe)
    if probe.interval and not kind.slow:
        with contextlib.suppress(Pending):
            context.host.poll(context.pace)
    try:
        result = kind.run(context, getattr(probe, kind.key))
    except Done as done:
        result = done.result
    if result.grade is Grade.FAIL:
        remedy = remedies.of_profile(context, probe.remedy or "") or result.remedy
        return replace(result, reason=probe.reason or result.reason, remedy=remedy)
    return result
