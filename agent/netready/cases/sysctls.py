"""The sysctls that a described node has without being given them."""

import re
from collections.abc import Mapping

_OF_A_LINK = re.compile(r"net[./](ipv[46])[./](conf|neigh)[./](.+)[./](\w+)")
_FORWARDS = "net/ipv4/ip_forward"
# What a kernel has for each link, on a node that is set up for Kubernetes.
_PER_LINK = {
    "ipv4": {"forwarding": "1"}
    | dict.fromkeys(("rp_filter", "proxy_arp", "arp_ignore", "arp_filter", "arp_announce"), "0")
    | dict.fromkeys(("accept_local", "src_valid_mark", "route_localnet", "ignore_routes_with_linkdown"), "0"),
    "ipv6": {"forwarding": "1", "disable_ipv6": "0", "accept_ra": "0", "ignore_routes_with_linkdown": "0"},
}
_GLOBAL = {
    _FORWARDS: "1",
    "net/bridge/bridge-nf-call-iptables": "1",
    "net/bridge/bridge-nf-call-ip6tables": "1",
}


def path_of(name: str) -> str:
    """A link's name can hold dots, as in flannel.1."""
    if match := _OF_A_LINK.fullmatch(name):
        return f"net/{match[1]}/{match[2]}/{match[3].replace('/', '.')}/{match[4]}"
    return name if name.startswith("net/") else name.replace(".", "/")


def complete(given: Mapping[str, str | None], links: list[str]) -> dict[str, str]:
    """A link starts with the values of `default`. The global forwarding switch sets every link's."""
    values: dict[str, str | None] = dict(_GLOBAL)
    for family, usual in _PER_LINK.items():
        conf = f"net/{family}/conf"
        switch = given.get(f"{conf}/all/forwarding") or (given.get(_FORWARDS) if family == "ipv4" else None)
        for_all = usual | {"forwarding": switch or "1"}
        defaults = {
            key.rpartition("/")[2]: it for key, it in given.items() if key.startswith(f"{conf}/default/")
        }
        values |= {f"{conf}/all/{name}": value for name, value in for_all.items()}
        for link in ("default", *links):
            values |= {f"{conf}/{link}/{name}": value for name, value in (for_all | defaults).items()}
    values[_FORWARDS] = values["net/ipv4/conf/all/forwarding"]
    values |= {name: value for name, value in given.items() if _has_its_link(name, links)}
    return {name: value for name, value in values.items() if value is not None}


def _has_its_link(name: str, links: list[str]) -> bool:
    parts = name.split("/")
    return len(parts) != 5 or parts[2] not in ("conf", "neigh") or parts[3] in ("all", "default", *links)
