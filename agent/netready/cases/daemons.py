"""Described daemons. They answer as host/sockets.py would find real ones to."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from netready.cases.filesystem import FileSystem
from netready.host import cilium
from netready.host.facts import (
    READ_FAILED,
    TIMED_OUT,
    BgpSession,
    BirdStatus,
    CiliumStatus,
    Reply,
    TcpPort,
    Unreadable,
)
from netready.model import Family, family_of, is_address

# A socket's path, or a host and a port.
Address = str | tuple[str, int]
Pairs = tuple[tuple[str, str], ...]

_REFUSED = "connection refused"
_NOT_HTTP = Reply(error="no valid HTTP answer")


def address_of(text: str) -> Address:
    if text.startswith("/"):
        return text
    parts = urlsplit(f"//{text}")
    if not parts.hostname or not parts.port or parts.path:
        raise ValueError(text)
    return _tidy(parts.hostname), parts.port


def _tidy(host: str) -> str:
    return "127.0.0.1" if host == "localhost" else str(ip_address(host)) if is_address(host) else host


@dataclass(frozen=True)
class Daemon:
    state: str = "running"
    # None for a protocol that it does not speak.
    http: Mapping[str, Reply] | None = None
    grpc: Mapping[str, str] | None = None
    sessions: tuple[BgpSession, ...] = ()
    # True for a self-signed certificate, or the path of its CA's file.
    tls: bool | str = False
    token: str = ""


@dataclass
class Daemons:
    files: FileSystem
    by_address: Mapping[Address, Daemon] = field(default_factory=dict)

    def connect(self, path: str, host: str, port: int, _: float, __: object, grpc: bool) -> Reply:
        daemon = self._reach(path, host, port, waits=grpc)
        if isinstance(daemon, Reply):
            return daemon
        return Reply()

    def listening(self, file_name: str, _: object) -> Reply:
        paths = (at for at, one in self.by_address.items() if isinstance(at, str) and one.state != "stopped")
        return Reply() if file_name in map(posixpath.basename, paths) else Reply(error="nothing listens")

    def http(self, url: str, path: str, headers: Pairs, insecure: bool, *_: object) -> Reply:
        parts = urlsplit(url)
        secure = parts.scheme == "https"
        daemon = self._reach(path, parts.hostname or "", parts.port or (443 if secure else 80))
        if isinstance(daemon, Reply):
            return daemon
        if secure and not (daemon.tls and insecure):
            raise Unreadable(
                READ_FAILED, f"cannot verify the certificate of {parts.netloc.rpartition('@')[2]}"
            )
        if daemon.http is None or (daemon.tls and not secure):
            return _NOT_HTTP
        sent = {name.lower(): value for name, value in headers}
        if daemon.token and sent.get("authorization") != f"Bearer {daemon.token}":
            return Reply(status=401)
        route = parts.path or "/"
        return daemon.http.get(f"{route}?{parts.query}") or daemon.http.get(route) or Reply(status=404)

    def bird_status(self, path: str, *_: object) -> BirdStatus:
        daemon = self._reach(path)
        return BirdStatus(daemon.error) if isinstance(daemon, Reply) else BirdStatus(sessions=daemon.sessions)

    def cilium_status(self, path: str, *_: object) -> CiliumStatus:
        return cilium.status_in(self.http(cilium.STATUS_URL, path, (), False))

    def tcp_port(self, port: int, family: Family, _: object) -> TcpPort:
        there = [
            one
            for at, one in self.by_address.items()
            if isinstance(at, tuple)
            and (family_of(at[0]), at[1]) == (family, port)
            and one.state != "stopped"
        ]
        return TcpPort(bool(there), any(session.established for one in there for session in one.sessions))

    def _reach(self, path: str, host: str = "", port: int = 0, waits: bool = True) -> Daemon | Reply:
        """The daemon, or what a client gets instead. `waits` says whether the client wants an answer."""
        if path:
            if self.files.stat(path) is None:
                return Reply(error="no such socket")
            sockets = ((at, one) for at, one in self.by_address.items() if isinstance(at, str))
            daemon = {self.files.resolved(at): one for at, one in sockets}.get(self.files.resolved(path))
        else:
            anywhere = "::" if ":" in host else "0.0.0.0"
            daemon = self.by_address.get((_tidy(host), port)) or self.by_address.get((anywhere, port))
        if daemon is None or daemon.state == "stopped":
            return Reply(error=_REFUSED)
        return Reply(error=TIMED_OUT) if waits and daemon.state == "frozen" else daemon
