"""Chooses the proxy for a server as kubectl does, and connects through a SOCKS proxy.

kubectl follows Go's rules for NO_PROXY, which differ from Python's in address ranges and loopback addresses.
"""

import asyncio
import os
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp
from aiohttp.abc import ResolveResult
from python_socks import ProxyConnectionError, ProxyError, ProxyType
from python_socks.async_.asyncio import Proxy

from netready.util.errors import UserError

_SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_for(server: str, proxy_url: str) -> str | None:
    """Returns the URL of the proxy for a server, or None for a direct connection.

    A cluster's `proxy_url` applies whatever NO_PROXY says.
    """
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
    # The error does not quote the proxy's URL, because the URL may hold a password.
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
    # The entry "example.com" covers that domain and its subdomains. ".example.com" covers only subdomains.
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None


class _PassThroughResolver(aiohttp.ThreadedResolver):
    """Leaves a host name unresolved, because the name may be known only on the far side of the proxy."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [ResolveResult(hostname=host, host=host, port=port, family=family, proto=0, flags=0)]


class SocksConnector(aiohttp.TCPConnector):
    """Connects through a SOCKS5 proxy, such as `ssh -D` provides.

    The connector in the aiohttp-socks package is not used, because it ignores a kubeconfig's tls-server-name.
    """

    def __init__(self, url: str) -> None:
        super().__init__(resolver=_PassThroughResolver())
        self._url = urlsplit(url)

    async def _wrap_create_connection(self, *arguments: Any, **options: Any) -> Any:
        url, request = self._url, options["req"]
        login = unquote(url.username or ""), unquote(url.password or "")
        proxy = Proxy(ProxyType.SOCKS5, url.hostname or "", url.port or 1080, *login, rdns=True)
        try:
            tunnel = await proxy.connect(
                request.url.raw_host, request.url.port, options["timeout"].sock_connect
            )
        except ProxyConnectionError as error:
            raise aiohttp.ClientConnectorError(request.connection_key, error) from error
        except ProxyError as error:
            refusal = OSError(f"the SOCKS proxy fails: {error}")
            raise aiohttp.ClientConnectorError(request.connection_key, refusal) from error
        return await asyncio.get_running_loop().create_connection(
            arguments[0], sock=tunnel, ssl=options["ssl"], server_hostname=options["server_hostname"]
        )
