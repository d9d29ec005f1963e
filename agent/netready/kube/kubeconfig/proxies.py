"""Which proxy leads to a server, by the rules of Go, which differ from Python's."""

import os
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from netready.util.errors import UserError

_SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_for(server: str, proxy_url: str) -> str | None:
    """The cluster's own proxy-url applies to every server, whatever NO_PROXY says."""
    if proxy_url:
        return _checked(proxy_url, "the cluster's proxy-url")
    url = urlsplit(server)
    variable = f"{url.scheme.upper()}_PROXY"
    port = url.port or (443 if url.scheme == "https" else 80)
    if not (proxy := _variable(variable)) or _is_direct(url.hostname or "", str(port)):
        return None
    return _checked(proxy if "://" in proxy else f"http://{proxy}", variable)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _checked(proxy: str, source: str) -> str:
    try:
        url = urlsplit(proxy)
        if url.scheme in _SCHEMES and url.hostname and url.port != 0:
            return f"{url.scheme}://{url.netloc}"
    except ValueError:
        pass
    # Never quoted, as it may hold a password.
    raise UserError(f"{source} is not an http://, https:// or socks5:// URL with a host and a valid port")


def _is_direct(host: str, port: str) -> bool:
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    entries = filter(None, (entry.strip().lower() for entry in _variable("NO_PROXY").split(",")))
    return any(_matches(entry, host, port) for entry in entries)


def _matches(entry: str, host: str, port: str) -> bool:
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        try:
            return address is not None and address in ip_network(entry, strict=False)
        except ValueError:
            return False
    if "]:" in entry or entry.count(":") == 1:
        entry, _, only_port = entry.rpartition(":")
        if only_port not in ("", port):
            return False
        entry = entry.strip("[]")
    if address:
        return address == _address(entry)
    # "example.com" covers that name and those under it; ".example.com" only those under it.
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None
