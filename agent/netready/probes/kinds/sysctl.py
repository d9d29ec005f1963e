"""Does a sysctl have the right value?"""

import re
from fnmatch import fnmatchcase

from netready.model import Result, failed, passed, skipped
from netready.probes.context import Context
from netready.profile.kinds import SysctlProbe
from netready.profile.values import each

_PER_LINK = re.compile(r"net[./](ipv[46])[./](conf|neigh)[./](.+)[./](\w+)")
_MOST_LINKS = 8


def sysctl(context: Context, probe: SysctlProbe) -> Result:
    name = context.expand(probe.name)
    paths = _paths(context, name)
    if not paths:
        return skipped(f"no link matches {name}")
    allowed = [" ".join(context.expand(str(value)).split()) for value in each(probe.value)]
    for path in paths:
        value = context.host.sysctl(path)
        if value is None and "*" not in name:
            remedy = "Load the kernel module, or create the link, that it belongs to."
            return failed("SysctlMissing", f"the sysctl {name} does not exist", remedy, sysctl=path)
        if value is not None and not _fits(value, allowed, probe):
            bounds = [
                f"{word} {n}"
                for word, n in (("at least", probe.min), ("at most", probe.max))
                if n is not None
            ]
            wanted = " or ".join(allowed) or " and ".join(bounds)
            remedy = f"Set it to {wanted}, and look in sysctl.d for what changed it."
            return failed(
                "SysctlWrong", f"the sysctl {name} is not {wanted}", remedy, sysctl=path, value=value
            )
    return passed(f"{name} is as it should be")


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
