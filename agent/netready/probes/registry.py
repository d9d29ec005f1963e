"""Collects what the files of this folder define, so that a new probe needs no entry anywhere else.

A file may define KINDS, for probes that take values from a profile, and BUILTINS, for those that a
profile only names. Its FINDERS are what `absent` can take: kinds that pass if a thing is there. Every
Reason at its top level is collected too.
"""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, Literal, cast

from msgspec.structs import replace

from netready import probes
from netready.model import Grade, Reason, Result
from netready.probes import combining, remedies
from netready.probes.context import Context
from netready.probes.kind import Kind
from netready.profiles import template
from netready.profiles.document import Probe, flaws_in

_MODULES = [
    importlib.import_module(found.name)
    for found in pkgutil.walk_packages(probes.__path__, f"{probes.__name__}.")
    if found.name != __name__ and not found.name.startswith(f"{probes.__name__}.hints")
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
_ABSENT = combining.absent([kind for module in _MODULES for kind in getattr(module, "FINDERS", ())])
KINDS = [*_PLAIN, _ABSENT, combining.any_of([*_PLAIN, _ABSENT])]
_CHOICE = combining.KindChoice(KINDS)
REASONS = [value for module in _MODULES for value in vars(module).values() if isinstance(value, Reason)]
RISKS = frozenset(reason.code for reason in REASONS if reason.only_a_risk)


def kinds_in(probe: Probe) -> list[Kind[Any]]:
    return [kind for kind in KINDS if getattr(probe, kind.key) is not None]


def kind_of(probe: Probe) -> Kind[Any]:
    """One that wraps others is as slow, as secret and as trusted as they are."""
    return _CHOICE.kind(probe)


def flaws_of(probe: Probe) -> list[str]:
    """What `validate` has to say of a probe that loads, each starting with its key."""
    in_remedy = template.misspelt(probe.remedy or "")
    own = filter(None, (_CHOICE.flaw(probe), in_remedy and f"remedy: {in_remedy}"))
    return [*own, *flaws_in(when=probe.when, unless=probe.unless)]


def run(context: Context, probe: Probe) -> Result:
    if context.undecided:
        raise context.undecided.with_traceback(None)
    result = _CHOICE.judge(context, probe)
    if result.grade is Grade.FAIL:
        remedy = remedies.of_profile(context, probe.remedy or "") or result.remedy
        return replace(result, reason=probe.reason or result.reason, remedy=remedy)
    return result
