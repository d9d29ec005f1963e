"""The API server's address, as the config and the command line both take it."""

import re
from ipaddress import IPv4Address, IPv6Address


def check_api_url(url: str) -> None:
    """Raises a ValueError that names the cause. It never quotes the whole URL, which may hold a password."""
    scheme, _, address = url.rstrip("/").partition("://")
    # Over http, the token would travel in the clear.
    if scheme.lower() != "https":
        raise ValueError("not an https:// URL such as https://10.0.0.1:6443")
    # Below a wrong path the server answers 404, which would read as a Node that does not exist.
    if re.search("[/?#@]", address):
        raise ValueError("only a host and a port may follow https://, with no user, path or query")
    host, port = address, "443"
    if ":" in address and not address.endswith("]"):
        host, _, port = address.rpartition(":")
    _check_host(host)
    if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) <= 65535:
        raise ValueError(f"the port {port!r} is not a number from 1 to 65535")


def _check_host(host: str) -> None:
    if ":" in host and not host.startswith("["):
        raise ValueError("an IPv6 address must stand in brackets")
    if not _is_address_or_name(host):
        raise ValueError(f"{host!r} is neither an IP address nor a host name")
    if not all(0 < len(label) < 64 for label in host.removesuffix(".").split(".")):
        raise ValueError(f"{host!r} has an empty or overlong part between its dots")


def _is_address_or_name(host: str) -> bool:
    try:
        if host.startswith("[") and host.endswith("]"):
            IPv6Address(host[1:-1])
        elif re.fullmatch("[0-9.]+", host):
            IPv4Address(host)
        else:
            return bool(re.fullmatch(r"[\w.-]{1,254}", host, re.ASCII))
    except ValueError:
        return False
    return True
