"""Learns the Service ranges, and the API server's own addresses for when its Service IP is dead."""

import asyncio
import contextlib
import json
import socket
from pathlib import Path
from urllib.parse import urlsplit

from netready.kube import api_servers, objects
from netready.kube.client import Api
from netready.kube.credentials import InCluster
from netready.kube.errors import ApiError
from netready.model import Cluster, is_address
from netready.util.statedir import save

_ENDPOINTS = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
_SERVICE_CIDR = "/apis/networking.k8s.io/v1/servicecidrs"


class Discovery:
    def __init__(self, api: Api, state_dir: Path | None) -> None:
        self._api = api
        self._in_cluster = isinstance(api.credentials, InCluster)
        self._file = state_dir / "endpoints.json" if state_dir and self._in_cluster else None
        self._service_cidrs: tuple[str, ...] = ()
        self._resolved: dict[str, tuple[str, ...]] = {}
        with contextlib.suppress(OSError, ValueError, TypeError):
            if self._file and not api.learned:
                api.learned = [str(url) for url in json.loads(self._file.read_text())]

    @property
    def cluster(self) -> Cluster:
        hosts = [urlsplit(server).hostname or "" for server in self._api.servers]
        service_ip = urlsplit(self._api.credentials.server).hostname or ""
        cidrs = self._service_cidrs or ((service_ip,) if self._in_cluster and is_address(service_ip) else ())
        addresses = [
            ip for host in hosts for ip in ((host,) if is_address(host) else self._resolved.get(host, ()))
        ]
        return Cluster(True, () if self._api.credentials.proxy else tuple(sorted(set(addresses))), cidrs)

    async def refresh(self) -> None:
        """Reads the Service ranges and the API server's addresses again.

        Whatever cannot be read keeps its last value, and the error is raised if a retry could help.
        """
        results = await asyncio.gather(
            self._read_ranges(), self._read_endpoints(), self._resolve(), return_exceptions=True
        )
        for error in results:
            # Servers before 1.33 have no ServiceCIDR, and an operator may withhold either permission.
            if error and not (isinstance(error, ApiError) and error.status in (403, 404)):
                raise error

    async def _read_ranges(self) -> None:
        page = await self._api.get(_SERVICE_CIDR, {"fieldSelector": "metadata.name=kubernetes"})
        self._service_cidrs = tuple(
            cidr for item in objects.items(page, objects.ServiceCIDR) for cidr in item["spec"]["cidrs"]
        )

    async def _read_endpoints(self) -> None:
        """Learns the API server's addresses from the controller's ConfigMap, or else the EndpointSlice."""
        if not self._in_cluster or api_servers.mount():
            self._api.read_mounted_addresses()
            return
        endpoint_slice = objects.checked(await self._api.get(_ENDPOINTS), objects.EndpointSlice)
        urls = api_servers.urls_of(api_servers.addresses_in(endpoint_slice))
        if urls and urls != self._api.learned:
            self._api.learned = urls
            save(self._file, json.dumps(self._api.learned).encode())

    async def _resolve(self) -> None:
        for host in (urlsplit(server).hostname or "" for server in self._api.servers):
            if not is_address(host):
                with contextlib.suppress(OSError, UnicodeError):
                    async with asyncio.timeout(3):
                        found = await asyncio.get_running_loop().getaddrinfo(
                            host, None, type=socket.SOCK_STREAM
                        )
                    self._resolved[host] = tuple(str(entry[4][0]) for entry in found)
