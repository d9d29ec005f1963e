"""Answers the reads of links, addresses, routes, programs and HNS networks on Windows."""

from netready.host.cache import UNANNOUNCED, Topics
from netready.host.facts import NOT_APPLICABLE, Address, Binary, HnsNetworks, Link, Route, Unreadable
from netready.host.live import LiveSource
from netready.host.windows import iphelper, pe
from netready.host.windows.hns import Hns

_hns = Hns()


class WindowsSource(LiveSource):
    def link(self, topics: Topics, name: str) -> Link | None:
        topics.add(UNANNOUNCED)
        return next((link for link in iphelper.links().values() if link.name == name), None)

    def addresses(self, topics: Topics, link: str) -> tuple[Address, ...]:
        topics.add(UNANNOUNCED)
        return tuple(address for address in iphelper.addresses() if address.link == link)

    def holders(self, topics: Topics, ip: str) -> tuple[Address, ...]:
        topics.add(UNANNOUNCED)
        return iphelper.holders(ip)

    def route(self, topics: Topics, to: str, source: str, arriving_on: str) -> Route:
        if source or arriving_on:
            raise Unreadable(NOT_APPLICABLE, "Windows tells only where the node's own packets go")
        topics.add(UNANNOUNCED)
        return iphelper.route(to)

    def binary(self, topics: Topics, path: str) -> Binary | None:
        with self._files.opened(path, topics) as file:
            return pe.inspect_binary(file) if file else None

    async def hns_networks(self, _: Topics, seconds: float, __: object) -> HnsNetworks:
        return await _hns.networks(seconds)
