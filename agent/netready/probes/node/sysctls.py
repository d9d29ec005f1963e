"""Does a sysctl have the right value?"""

import re
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta

from netready.model import Reason, Result, passed, skipped
from netready.probes import remedies
from netready.probes.context import Context
from netready.probes.kind import Kind
from netready.profiles import flaws
from netready.profiles.values import Number, Section, each, is_literal, is_pattern
from netready.util.commands import quoted

_PER_LINK = re.compile(r"net[./](ipv[46])[./](conf|neigh)[./](.+)[./](\w+)")
_MOST_LINKS = 8

SYSCTL_MISSING = Reason(
    "SysctlMissing",
    "A sysctl does not exist.",
    "Load the kernel module, or create the link, that {name:it} belongs to.",
)
SYSCTL_WRONG = Reason(
    "SysctlWrong",
    "A sysctl has another value than a profile asks for.",
    "Set it to {value:the value that the message names}, and look in sysctl.d for what changed it.",
)
REVERSE_PATH_FILTER_ON = Reason(
    "ReversePathFilterOn",
    "The sysctl rp_filter has been turned on where Cilium needs it off. It only warns, unless Cilium routes "
    "pod traffic through the kernel.",
    SYSCTL_WRONG.advice,
)


class SysctlProbe(Section, frozen=True):
    """A sysctl under net has one of the values, or lies within the bounds."""

    name: Annotated[
        str,
        Meta(pattern=r"^net[./]", extra={"form": "a sysctl under net"}),
        Meta(
            description="Its name, with dots or slashes. The part that names a link can be a pattern: up "
            "to eight such links are then read, and all must pass."
        ),
    ]
    value: Annotated[
        int | str | tuple[int | str, ...] | None,
        Meta(description="The value that it must have, or a list of them."),
    ] = None
    min: Annotated[Number | None, Meta(description="The least that it may be: a number or a fact.")] = None
    max: Annotated[Number | None, Meta(description="The most that it may be: a number or a fact.")] = None

    def __post_init__(self) -> None:
        if self.value is None and self.min is None and self.max is None:
            raise ValueError("give value, min or max")
        if ".." in self.name:
            raise ValueError("name: only sysctls under net can be read")

    def flaw(self) -> str:
        if per_link := _PER_LINK.fullmatch(self.name):
            if flaw := flaws.of_link("name", per_link[3]):
                return flaw
        elif is_literal(self.name) and is_pattern(self.name):
            return "name: only the part that names a link can hold * or ?"
        least, most = (bound if isinstance(bound, int) else None for bound in (self.min, self.max))
        if least is not None and most is not None and least > most:
            return f"min: {least} is above max"
        if self.value and all(
            isinstance(value, int) and _bound_broken(value, least, most) for value in each(self.value)
        ):
            return "value: none lies within min and max"
        return ""


def sysctl(context: Context, probe: SysctlProbe) -> Result:
    name = context.expand(probe.name)
    paths = _paths(context, name)
    if not paths:
        return skipped(f"no link matches {name}")
    allowed = [" ".join(context.expand(str(value)).split()) for value in each(probe.value)]
    least, most = context.number(probe.min), context.number(probe.max)
    for path in paths:
        value = context.host.sysctl(path)
        if value is None and not is_pattern(name):
            return SYSCTL_MISSING.about(name=name).failed(
                f"the sysctl {name} does not exist", subject=[name], sysctl=path
            )
        if value is not None and not _fits(value, allowed, least, most):
            bounds = [f"{word} {n}" for word, n in (("at least", least), ("at most", most)) if n is not None]
            wanted = " or ".join(allowed) or " and ".join(bounds)
            right = allowed[0] if allowed else _bound_broken(int(value), least, most)
            reason = SYSCTL_WRONG.about(value=right).then(_cure(name, path, right))
            message = f"the sysctl {name} is not {wanted}"
            return reason.failed(message, subject=[name, wanted], sysctl=path, value=value)
    return passed(f"the sysctl {name} has an allowed value")


def _bound_broken(value: int, least: int | None, most: int | None) -> str:
    if least is not None and value < least:
        return str(least)
    return str(most) if most is not None and value > most else ""


def _cure(name: str, path: str, value: str) -> str:
    if not _PER_LINK.fullmatch(name) or not re.search(r"[*?]", name) or "[" in name:
        return remedies.set_sysctls(value, path)
    # Pod interfaces come and go, and the probe read the sysctl of only a few, so the remedy loops over the
    # glob instead of naming them.
    pattern = f"/proc/sys/{path_of(name)}"
    files = "".join(piece if piece in "*?" else quoted(piece) for piece in re.split(r"([*?])", pattern))
    return remedies.all_of([f'for file in {files}; do echo {quoted(value)} > "$file"; done'])


def path_of(name: str) -> str:
    """Writes a sysctl's name with slashes. Dots within a link's name, as in flannel.1, stay dots."""
    if match := _PER_LINK.fullmatch(name):
        return f"net/{match[1]}/{match[2]}/{match[3].replace('/', '.')}/{match[4]}"
    return name if name.startswith("net/") else name.replace(".", "/")


def _paths(context: Context, name: str) -> list[str]:
    """Lists a sysctl's paths under /proc/sys. There are several if a glob stands for the interface."""
    match = _PER_LINK.fullmatch(name)
    if not match or not is_pattern(match[3]):
        return [path_of(name)]
    pattern = match[3].replace("/", ".")
    names = context.host.link_names(re.split(r"[*?\[]", pattern)[0])
    links = [link for link in names if fnmatchcase(link, pattern)][-_MOST_LINKS:]
    return [f"net/{match[1]}/{match[2]}/{link}/{match[4]}" for link in links]


def _fits(value: str, allowed: list[str], least: int | None, most: int | None) -> bool:
    is_bounded = least is not None or most is not None
    return (not allowed or value in allowed) and not (is_bounded and _bound_broken(int(value), least, most))


KINDS = [Kind("sysctl", SysctlProbe, sysctl, flaw=SysctlProbe.flaw)]
