"""Answers the reads in view.py from the running machine, each with the method of the same name.

The reads here work alike on every system. linux/source.py and windows/source.py add the others.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import Any, TypeVar

from netready.host import cni_daemons, contents, credentials, sockets
from netready.host.cache import UNANNOUNCED, Topics
from netready.host.facts import (
    NOT_APPLICABLE,
    BirdStatus,
    CiliumStatus,
    CredentialFiles,
    FileInfo,
    Reply,
    Unreadable,
)
from netready.host.files import Files
from netready.host.hangs import HangGuard
from netready.host.view import Key, Read, read_of
from netready.util.server_clock import ServerClock

SERVER_CLOCK = "server clock"

Notice = Callable[[Iterable[Hashable]], None]
Pairs = tuple[tuple[str, str], ...]
Answer = TypeVar("Answer", Reply, BirdStatus, CiliumStatus)


class LiveSource:
    """Answers reads from the running machine. Each method adds to `topics` the events that may change it.

    A method's further arguments are those of the read in view.py. One named `_` is usually the read's pace,
    which only the cache needs.
    """

    def __init__(
        self,
        files: Files,
        own_files: Files,
        notice: Notice | None = None,
        guard: HangGuard | None = None,
    ) -> None:
        self._files = files
        self._own_files = own_files
        self._notice = notice
        self._guard = guard or HangGuard()
        self.server_clock = ServerClock()
        self._timers: dict[Hashable, asyncio.TimerHandle] = {}
        # Higher layers register here the slow reads that they answer, such as those that ask the API server.
        self.delegated: dict[Read[..., Any], Callable[..., Awaitable[Any]]] = {}

    def read(self, key: Key, topics: Topics) -> Any:
        method = self._method(key)
        if read_of(key).may_hang:
            return self._guard.read(key, lambda used: method(used, *key[1:]), topics)
        return method(topics, *key[1:])

    async def fetch(self, key: Key, topics: Topics) -> Any:
        return await (self.delegated.get(read_of(key)) or self._method(key))(topics, *key[1:])

    def _method(self, key: Key) -> Any:
        if method := getattr(self, key[0], None):
            return method
        raise Unreadable(NOT_APPLICABLE, f"this operating system has no read {key[0]}")

    def reached(self, topics: Topics, moment: float) -> bool:
        return self._is_due(topics, ("clock", moment), moment - time.time())

    def server_reached(self, topics: Topics, moment: float) -> bool:
        topics.add(SERVER_CLOCK)
        return self._is_due(topics, (SERVER_CLOCK, moment), moment - self.server_clock.now())

    def _is_due(self, topics: Topics, topic: Hashable, left: float) -> bool:
        """Says whether a deadline has come. If it is `left` seconds away, a timer signals `topic` then."""
        topics.add(topic)
        # An earlier timer for this deadline is replaced, because the clock may have been stepped since then.
        if earlier := self._timers.pop(topic, None):
            earlier.cancel()
        if left > 0 and self._notice:
            loop = asyncio.get_running_loop()
            # A deadline that is over an hour away needs no timer yet, because the periodic resync checks it
            # again.
            self._timers = {at: timer for at, timer in self._timers.items() if timer.when() > loop.time()}
            if left < 3600 and len(self._timers) < 4096:
                self._timers[topic] = loop.call_later(left + 0.01, self._notice, [topic])
        return left <= 0

    def stat(self, topics: Topics, path: str) -> FileInfo | None:
        return self._files.stat(path, topics)

    def text(self, topics: Topics, path: str) -> str | None:
        return self._files.text(path, topics)

    def listing(self, topics: Topics, path: str) -> tuple[str, ...] | None:
        return self._files.listing(path, topics)

    def own_text(self, topics: Topics, path: str) -> str | None:
        return self._own_files.text(path, topics)

    def own_listing(self, topics: Topics, path: str) -> tuple[str, ...] | None:
        return self._own_files.listing(path, topics)

    def empty_files(self, _: Topics, directory: str) -> tuple[str, ...]:
        with self._files.located(directory, set()) as real:
            try:
                with os.scandir(real or "") as entries:
                    return tuple(sorted(e.name for e in entries if e.is_file() and not e.stat().st_size))
            except (FileNotFoundError, NotADirectoryError):
                return ()

    def contains(self, topics: Topics, path: str, wanted: str) -> bool:
        return wanted in (self._files.text(path, topics) or "")

    def token_expiry(self, topics: Topics, kubeconfig: str) -> float | None:
        return contents.token_expiry(self._files.text(kubeconfig, topics) or "")

    def toml(
        self, topics: Topics, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> Any:
        text = self._files.text(path, topics)
        return None if text is None else contents.toml_tables(text, path, tables, keys)

    def toml_remains(
        self, topics: Topics, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> Any:
        text = self._files.text(path, topics)
        if text is None:
            return None
        return contents.toml_tables(contents.toml_remains(text, path), path, tables, keys)

    async def poll(self, _: Topics, __: object) -> bool:
        if self._notice:
            self._notice([UNANNOUNCED])
        return True

    async def connect(
        self, topics: Topics, path: str, host: str, port: int, seconds: float, _: object, grpc: bool
    ) -> Reply:
        if not path:
            return await sockets.connect((host, port), seconds, grpc)
        return await self._through_socket(
            topics, path, lambda short: sockets.connect(short, seconds, grpc), Reply
        )

    async def http(
        self,
        topics: Topics,
        url: str,
        path: str,
        headers: Pairs,
        insecure: bool,
        seconds: float,
        _: object,
        named: CredentialFiles,
    ) -> Reply:
        loaded = await self._load(named, topics)

        def get(short: str) -> Awaitable[Reply]:
            return sockets.get(url, short, dict(headers), insecure, seconds, loaded=loaded)

        return await (self._through_socket(topics, path, get, Reply) if path else get(""))

    async def grpc_health(
        self,
        topics: Topics,
        path: str,
        host: str,
        port: int,
        service: str,
        tls: bool,
        insecure: bool,
        seconds: float,
        _: object,
        named: CredentialFiles,
    ) -> Reply:
        # The h2 library is loaded only on a node that has a gRPC probe.
        from netready.host import grpc

        loaded = await self._load(named, topics)

        def check(address: str | tuple[str, int]) -> Awaitable[Reply]:
            return grpc.check(address, service, tls, insecure, seconds, loaded)

        return await (self._through_socket(topics, path, check, Reply) if path else check((host, port)))

    async def _load(self, named: CredentialFiles, topics: Topics) -> credentials.Loaded:
        if not any(named):
            return credentials.NOTHING
        return await self._guard.once(lambda used: credentials.load(self._files, named, used), topics)

    async def bird_status(self, topics: Topics, path: str, seconds: float, _: object) -> BirdStatus:
        return await self._through_socket(
            topics, path, lambda short: cni_daemons.bird_status(short, seconds), BirdStatus
        )

    async def cilium_status(self, topics: Topics, path: str, seconds: float, _: object) -> CiliumStatus:
        return await self._through_socket(
            topics, path, lambda short: cni_daemons.cilium_status(short, seconds), CiliumStatus
        )

    async def _through_socket(
        self, topics: Topics, path: str, use: Callable[[str], Awaitable[Answer]], answer: type[Answer]
    ) -> Answer:
        """Calls `use` with a path by which this process can connect to the host's unix socket."""
        raise Unreadable(NOT_APPLICABLE, "the agent uses no unix socket on this operating system")
