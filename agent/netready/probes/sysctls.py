"""Does a sysctl have the right value?"""

import re
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta

from netready.model import Reason, Result, passed, skipped
from netready.probes import cures
from netready.probes.context import Context
from netready.probes.kind import Kind
from netready.profiles.values import Section, each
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
    "rp_filter is back on where Cilium turns it off. A warning unless Cilium routes through the kernel.",
    SYSCTL_WRONG.advice,
)


class SysctlProbe(Section, frozen=True):
    """A sysctl under net has one of the values, or lies within the bounds."""

    name: Annotated[str, Meta(pattern=r"^net[./]", extra={"form": "a sysctl under net"})]
    value: int | str | tuple[int | str, ...] | None = None
    min: int | None = None
    max: int | None = None

    def __post_init__(self) -> None:
        if self.value is None and self.min is None and self.max is None:
            raise ValueError("give value, min or max")
        if ".." in self.name:
            raise ValueError("name: only sysctls under net can be read")


def sysctl(context: Context, probe: SysctlProbe) -> Result:
    name = context.expand(probe.name)
    paths = _paths(context, name)
    if not paths:
        return skipped(f"no link matches {name}")
    allowed = [" ".join(context.expand(str(value)).split()) for value in each(probe.value)]
    for path in paths:
        value = context.host.sysctl(path)
        if value is None and "*" not in name:
            return SYSCTL_MISSING.about(name=name).failed(f"the sysctl {name} does not exist", sysctl=path)
        if value is not None and not _fits(value, allowed, probe):
            bounds = [
                f"{word} {n}"
                for word, n in (("at least", probe.min), ("at most", probe.max))
                if n is not None
            ]
            wanted = " or ".join(allowed) or " and ".join(bounds)
            right = allowed[0] if allowed else _nearest_bound(int(value), probe)
            return (
                SYSCTL_WRONG.about(value=right)
                .then(_cure(name, path, right))
                .failed(f"the sysctl {name} is not {wanted}", sysctl=path, value=value)
            )
    return passed(f"{name} is as it should be")


def _nearest_bound(value: int, probe: SysctlProbe) -> str:
    return str(probe.min if probe.min is not None and value < probe.min else probe.max)


def _cure(name: str, path: str, value: str) -> str:
    match = _PER_LINK.fullmatch(name)
    if not match or "*" not in name:
        return cures.set_sysctls(value, path)
    # Links come and go with their pods, and only a few were read. So the command keeps the pattern.
    pattern = f"/proc/sys/net/{match[1]}/{match[2]}/{match[3].replace('/', '.')}/{match[4]}"
    files = "".join(piece if piece in "*?" else quoted(piece) for piece in re.split(r"([*?])", pattern))
    return cures.all_of([f'for file in {files}; do echo {quoted(value)} > "$file"; done'])


def _paths(context: Context, name: str) -> list[str]:
    """A link's name can hold dots, as in flannel.1, and can be a pattern."""
    match = _PER_LINK.fullmatch(name)
    if not match:
        return [name if name.startswith("net/") else name.replace(".", "/")]
    links = [match[3].replace("/", ".")]
    if "*" in links[0]:
        names = context.host.link_names(links[0].partition("*")[0])
        links = [link for link in names if fnmatchcase(link, links[0])][-_MOST_LINKS:]
    return [f"net/{match[1]}/{match[2]}/{link}/{match[4]}" for link in links]


def _fits(value: str, allowed: list[str], probe: SysctlProbe) -> bool:
    return (
        (not allowed or value in allowed)
        and (probe.min is None or int(value) >= probe.min)
        and (probe.max is None or int(value) <= probe.max)
    )


KINDS = [Kind("sysctl", SysctlProbe, sysctl)]
