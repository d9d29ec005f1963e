"""Simulates a case's daemons. A probe gets the answers and errors that real daemons would give it."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from msgspec.structs import replace

from netready.host import cni_daemons, credentials
from netready.host.cache import Topics
from netready.host.facts import (
    NO_CREDENTIALS,
    READ_FAILED,
    TIMED_OUT,
    BgpSession,
    BirdStatus,
    CiliumStatus,
    CredentialFiles,
    Reply,
    TcpPort,
    Unreadable,
)
from netready.host.sockets import MAX_BODY_BYTES
from netready.model import Family, family_of, is_address
from netready.replay.cases.filesystem import FileSystem

# An endpoint is a unix socket's path, or a host and a port.
Endpoint = str | tuple[str, int]
Pairs = tuple[tuple[str, str], ...]

_REFUSED = "connection refused"


def address_of(text: str) -> Endpoint:
    if text.startswith("/"):
        return text
    parts = urlsplit(f"//{text}")
    if not parts.hostname or not parts.port or parts.path:
        raise ValueError(text)
    return on_tcp(parts.hostname, parts.port)


def on_tcp(host: str, port: int) -> Endpoint:
    return "127.0.0.1" if host == "localhost" else str(ip_address(host)) if is_address(host) else host, port


@dataclass(frozen=True)
class Daemon:
    state: str = "running"
    # `http` or `grpc` is None if the daemon does not speak that protocol.
    http: Mapping[str, Reply] | None = None
    grpc: Mapping[str, str] | None = None
    sessions: tuple[BgpSession, ...] = ()
    # `tls` is False for plain text, True for a self-signed certificate, or the path of the CA file that
    # signed the certificate.
    tls: bool | str = False
    # `server_name` is the name on the daemon's TLS certificate. An empty name fits any host.
    server_name: str = ""
    token: str = ""

    def refuses(self, headers: Mapping[str, str]) -> bool:
        return bool(self.token) and headers.get("authorization") != f"Bearer {self.token}"


@dataclass
class Daemons:
    files: FileSystem
    by_address: Mapping[Endpoint, Daemon] = field(default_factory=dict)

    def connect(self, path: str, host: str, port: int, _: float, __: object, grpc: bool) -> Reply:
        daemon = self._reach(path, host, port, waits=grpc)
        return daemon if isinstance(daemon, Reply) else Reply()

    def listening(self, file_name: str, _: object) -> Reply:
        paths = (
            at for at, daemon in self.by_address.items() if isinstance(at, str) and daemon.state != "stopped"
        )
        return Reply() if file_name in map(posixpath.basename, paths) else Reply(error="nothing listens")

    def http(
        self,
        url: str,
        path: str,
        headers: Pairs = (),
        insecure: bool = False,
        _: float = 0,
        __: object = None,
        named: CredentialFiles = NO_CREDENTIALS,
    ) -> Reply:
        parts, sent = urlsplit(url), {name.lower(): value for name, value in headers} | self._headers(named)
        # aiohttp speaks no TLS on a unix socket, whatever the URL says.
        host, secure = parts.hostname or "", parts.scheme == "https" and not path
        daemon = self._reach(path, host, parts.port or (443 if secure else 80))
        if isinstance(daemon, Reply):
            return daemon
        if secure and (cause := self._handshake_error(daemon, host, insecure, named)):
            server = parts.netloc.rpartition("@")[2]
            raise Unreadable(READ_FAILED, f"cannot verify the certificate of {server}: {cause}")
        if daemon.http is None or (daemon.tls and not secure):
            return Reply(error="no valid HTTP answer")
        if daemon.refuses(sent):
            return Reply(status=401)
        route = parts.path or "/"
        reply = daemon.http.get(f"{route}?{parts.query}") or daemon.http.get(route) or Reply(status=404)
        body = reply.body.encode(errors="replace")[:MAX_BODY_BYTES]
        return replace(reply, body=body.decode(errors="replace"), truncated=len(body) == MAX_BODY_BYTES)

    def grpc_health(
        self,
        path: str,
        host: str,
        port: int,
        service: str,
        tls: bool,
        insecure: bool,
        _: float,
        __: object,
        named: CredentialFiles,
    ) -> Reply:
        sent, name = self._headers(named), named.server_name or ("localhost" if path else host)
        daemon = self._reach(path, host, port)
        if isinstance(daemon, Reply):
            return daemon
        if tls and (cause := self._handshake_error(daemon, name, insecure, named)):
            raise Unreadable(READ_FAILED, f"cannot set up TLS with {name}: {cause}")
        if daemon.grpc is None or (daemon.tls and not tls):
            return Reply(error="no valid gRPC answer")
        word = daemon.grpc.get(service, "NOT_FOUND") if daemon.grpc else "UNIMPLEMENTED"
        word = "UNAUTHENTICATED" if daemon.refuses(sent) else word
        return Reply(status=200 if word == "SERVING" else 503, body=word)

    def bird_status(self, path: str, *_: object) -> BirdStatus:
        daemon = self._reach(path)
        return BirdStatus(daemon.error) if isinstance(daemon, Reply) else BirdStatus(sessions=daemon.sessions)

    def cilium_status(self, path: str, *_: object) -> CiliumStatus:
        return cni_daemons.parse_cilium_status(self.http(cni_daemons.CILIUM_STATUS_URL, path))

    def tcp_port(self, port: int, family: Family, _: object) -> TcpPort:
        there = [
            daemon
            for at, daemon in self.by_address.items()
            if isinstance(at, tuple)
            and (family_of(at[0]), at[1]) == (family, port)
            and daemon.state != "stopped"
        ]
        return TcpPort(
            bool(there), any(session.established for daemon in there for session in daemon.sessions)
        )

    def text(self, path: str, topics: Topics) -> str | None:
        return self.files.text(path)

    def _headers(self, named: CredentialFiles) -> dict[str, str]:
        """Returns the header with the probe's bearer token. A simulated CA file only has to be non-empty."""
        headers = credentials.load(self, CredentialFiles(token_file=named.token_file), set()).headers
        if named.ca_file and not (self.files.text(named.ca_file) or "").strip():
            # Loading the empty CA file raises the same error that a live agent would report.
            credentials.load(self, named, set())
        return headers

    def _handshake_error(self, daemon: Daemon, host: str, insecure: bool, named: CredentialFiles) -> str:
        """Says why a TLS handshake would fail, or returns the empty string if it would succeed."""
        if not daemon.tls:
            return "it does not speak TLS"
        if insecure:
            return ""
        signer = "" if daemon.tls is True else self.files.resolved(daemon.tls)
        if not named.ca_file or signer != self.files.resolved(named.ca_file):
            return "no trusted CA has signed its certificate"
        name = named.server_name or host
        return "" if daemon.server_name in ("", name) else f"its certificate is not valid for {name}"

    def _reach(self, path: str, host: str = "", port: int = 0, waits: bool = True) -> Daemon | Reply:
        """Returns the daemon, or the error that a client would get.

        A frozen daemon accepts connections, so only a client that `waits` for an answer times out.
        """
        if path:
            if self.files.stat(path) is None:
                return Reply(error="no such socket")
            sockets = ((at, listener) for at, listener in self.by_address.items() if isinstance(at, str))
            daemon = {self.files.resolved(at): listener for at, listener in sockets}.get(
                self.files.resolved(path)
            )
        else:
            anywhere = "::" if ":" in host else "0.0.0.0"
            daemon = self.by_address.get(on_tcp(host, port)) or self.by_address.get((anywhere, port))
        if daemon is None or daemon.state == "stopped":
            return Reply(error=_REFUSED)
        return Reply(error=TIMED_OUT) if waits and daemon.state == "frozen" else daemon
