"""Connects through a SOCKS5 proxy, as `ssh -D` makes one. Imported only where one is set."""

import asyncio
import socket
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp
from aiohttp.abc import ResolveResult
from python_socks import ProxyConnectionError, ProxyError, ProxyType
from python_socks.async_.asyncio import Proxy


class _LeftToTheProxy(aiohttp.ThreadedResolver):
    """The server's name may mean nothing on this side."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [ResolveResult(hostname=host, host=host, port=port, family=family, proto=0, flags=0)]


class SocksConnector(aiohttp.TCPConnector):
    """aiohttp-socks has one too, but it ignores a kubeconfig's tls-server-name."""

    def __init__(self, url: str) -> None:
        super().__init__(resolver=_LeftToTheProxy())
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
