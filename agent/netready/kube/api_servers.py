"""The API server's own addresses, by which a pod reaches it while its Service IP is dead.

The controller writes them to a ConfigMap as words of the form IP:PORT. Our pods mount it.
"""

import contextlib
import os
import random
from collections.abc import Iterable
from ipaddress import ip_address
from pathlib import Path

from netready.model import Json

# The controller writes the ConfigMap's key "addresses". The chart writes the key "seed" at installation, for
# use until the controller has run.
ADDRESSES_KEY, _SEED_KEY = "addresses", "seed"
# A client tries the API server's addresses one by one, so it keeps at most this many of them.
_MOST = 8
# The salt gives each process its own order of addresses, so that agents that lose the Service IP at the same
# time do not all turn to the same API server.
_SALT = random.random()


def mount() -> Path | None:
    """Returns the directory at which the ConfigMap is mounted, or None if no controller keeps one."""
    directory = os.environ.get("NETREADY_API_SERVERS")
    return Path(directory) if directory else None


def mounted_urls() -> list[str]:
    if directory := mount():
        for key in (ADDRESSES_KEY, _SEED_KEY):
            with contextlib.suppress(OSError):
                if urls := urls_of((directory / key).read_text(errors="replace").split()):
                    return urls
    return []


def addresses_in(endpoint_slice: Json) -> list[str]:
    ports = [port.get("port") for port in endpoint_slice.get("ports") or ()][:1]
    ips = [ip for endpoint in endpoint_slice.get("endpoints") or () for ip in endpoint["addresses"]]
    found = {f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}" for ip in ips for port in ports}
    return sorted(filter(_is_valid, found))


def urls_of(addresses: Iterable[str]) -> list[str]:
    valid = sorted(set(filter(_is_valid, addresses)), key=lambda address: hash((_SALT, address)))
    return [f"https://{address}" for address in valid[:_MOST]]


def _is_valid(address: str) -> bool:
    """Accepts only an IP address and a port, so that nothing else can become part of a URL."""
    host, _, port = address.rpartition(":")
    try:
        ip = ip_address(host.strip("[]"))
        is_port = port.isascii() and port.isdecimal() and 0 < int(port) < 65536
    except ValueError:
        return False
    is_plain = "%" not in host and host.count("[") == host.count("]") == (ip.version == 6)
    is_enclosed = ip.version == 4 or host[0] + host[-1] == "[]"
    return is_port and is_plain and is_enclosed and not (ip.is_unspecified or ip.is_multicast)
