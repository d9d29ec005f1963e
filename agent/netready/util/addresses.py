"""Caches parsed addresses. Probes parse the same few at each event, and `ipaddress` is slow."""

from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network


@lru_cache(maxsize=128)
def parse_address(text: str) -> IPv4Address | IPv6Address:
    return ip_address(text)


@lru_cache(maxsize=64)
def parse_range(text: str) -> IPv4Network | IPv6Network:
    """Parses a range. Host bits may be set, so 10.0.0.5/24 gives 10.0.0.0/24."""
    return ip_network(text, strict=False)
