"""Parses flannel's subnet file, and derives the config that the flannel plugin hands to its delegate."""

import re
from dataclasses import dataclass
from typing import Any

from netready.cni.conflist import Plugin
from netready.cni.gojson import Invalid, cidr

_RANGE_KEYS = ("FLANNEL_NETWORK", "FLANNEL_IPV6_NETWORK", "FLANNEL_SUBNET", "FLANNEL_IPV6_SUBNET")
_NEEDED = (_RANGE_KEYS[:2], _RANGE_KEYS[2:], ("FLANNEL_MTU",), ("FLANNEL_IPMASQ",))


@dataclass(frozen=True)
class Lease:
    subnets: tuple[str, ...]
    mtu: int


def subnet_file(plugin: Plugin) -> str:
    return str(plugin.get("subnetFile") or "/run/flannel/subnet.env")


def parse_lease(text: str) -> Lease:
    values: dict[str, str] = {}
    for line in text.split("\n"):
        key, _, value = line.removesuffix("\r").partition("=")
        if key in _RANGE_KEYS:
            for part in value.split(",") if key.endswith("NETWORK") else [value]:
                values[key] = str(cidr(key, part))
        elif key == "FLANNEL_MTU" and not (re.fullmatch("[0-9]{1,10}", value) and int(value) < 2**32):
            raise Invalid(f"{key} is not a number")
        else:
            values[key] = value
    for keys in _NEEDED:
        if values.keys().isdisjoint(keys):
            mark = " (it starts with a byte order mark)" if text.startswith("\ufeff") else ""
            raise Invalid(f"it has no {keys[0]}{mark}")
    return Lease(tuple(values[key] for key in _RANGE_KEYS[2:] if key in values), int(values["FLANNEL_MTU"]))


def delegate(plugin: Plugin, lease: Lease | None) -> Plugin:
    """Returns the delegate's config. Without a lease it has no ranges yet, but it names its binaries."""
    given, ipam = (
        value if isinstance(value, dict) else {} for value in (plugin.get("delegate"), plugin.get("ipam"))
    )
    config: dict[str, Any] = {"type": "bridge"} | given
    if config["type"] == "bridge":
        config.setdefault("isGateway", True)
    config["ipam"] = {"type": "host-local"} | ipam
    if lease:
        config.setdefault("mtu", lease.mtu)
        config["ipam"]["ranges"] = [[{"subnet": subnet}] for subnet in lease.subnets]
    return Plugin(config)
