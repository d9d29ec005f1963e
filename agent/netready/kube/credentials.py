"""Finds the API server's address and the credentials for it, in a service account or in a kubeconfig."""

import os
import ssl
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from netready.util.errors import UserError
from netready.util.text import printable

if TYPE_CHECKING:
    from netready.kube.kubeconfig.login import Login

# A HostProcess container on Windows finds its volumes under the directory that this variable names.
_CONTAINER_ROOT = os.environ.get("CONTAINER_SANDBOX_MOUNT_POINT", "/")
SERVICE_ACCOUNT = Path(_CONTAINER_ROOT, "var/run/secrets/kubernetes.io/serviceaccount")
IMPERSONATION = ("as_user", "as_uid", "as_groups", "as_user_extra")

# Flags holds the values of kubectl's flags, each under the name of the kubeconfig field that it overrides.
Flags = Mapping[str, Any]


@dataclass(frozen=True)
class IssuedCredential:
    """A token or a client certificate that an exec plugin or an OIDC issuer has handed out."""

    token: str = field(default="", repr=False)
    # This field holds a client certificate followed by its key, in PEM.
    client: bytes = field(default=b"", repr=False)
    expires_at: float | None = None

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and time.time() > self.expires_at


class Credentials:
    """Everything that the API client needs to reach a server and log in. `load` fills in the fields."""

    server: str
    namespace: str
    # Messages use the origin to say where the credentials came from, as in "context prod".
    origin: str
    tls: ssl.SSLContext
    # If a server name is set, the server's certificate must hold that name instead of the URL's host.
    server_name: str | None = None
    proxy: str | None = None
    # These headers go with every request. They say, for example, which user to impersonate.
    headers: Sequence[tuple[str, str]] = ()

    def proxy_for(self, server: str) -> str | None:
        return self.proxy

    def expired(self) -> bool:
        return False

    def authorization(self) -> str | None:
        raise NotImplementedError

    async def load(self, refused: bool = False) -> None:
        """Reads the credentials. The client calls this again after a TLS error, as a CA may have rotated.

        `refused` says that the API server has answered 401, so a cached token must not be used again.
        """
        raise NotImplementedError


class InCluster(Credentials):
    """The service account of the pod that netready runs in. Proxy variables do not apply to it."""

    origin = "this pod's service account"
    namespace = ""

    @staticmethod
    def available() -> bool:
        return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and (SERVICE_ACCOUNT / "token").exists()

    def authorization(self) -> str | None:
        # The kubelet rotates the token. Reading the file for each request is simpler than watching it.
        return "Bearer " + (SERVICE_ACCOUNT / "token").read_text().strip()

    async def load(self, refused: bool = False) -> None:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        self.server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        try:
            self.tls = trusting(str(SERVICE_ACCOUNT / "ca.crt"))
            namespace = SERVICE_ACCOUNT / "namespace"
            if not self.namespace:
                self.namespace = namespace.read_text().strip() if namespace.exists() else "default"
        except OSError as error:
            raise UserError(
                f"cannot read the service account in {SERVICE_ACCOUNT}: {error.strerror}"
            ) from error


class Kubeconfig(Credentials):
    """Credentials from kubeconfig files and kubectl's flags.

    Commands turn `reread` off, so that switching contexts in another terminal cannot send a running command
    to a different cluster. The methods import the kubeconfig folder late, because an agent in a pod imports
    this module and never needs that folder.
    """

    def __init__(
        self, path: str | None, context: str | None = None, flags: Flags | None = None, reread: bool = True
    ) -> None:
        self._path = path or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        self._context = context
        self._flags = flags or {}
        self._needs_a_file = bool(path) or "server" not in self._flags
        self._reread = reread
        self._login: Login | None = None

    def exists(self) -> bool:
        return bool(self._files())

    def authorization(self) -> str | None:
        return self._login.authorization() if self._login else None

    def proxy_for(self, server: str) -> str | None:
        from netready.kube.kubeconfig.proxies import proxy_for

        return proxy_for(server, self._login.choice.cluster.proxy_url) if self._login else None

    def expired(self) -> bool:
        return bool(self._login and self._login.issued and self._login.issued.expired)

    def _files(self) -> list[str]:
        paths = [self._path] if os.path.exists(self._path) else self._path.split(os.pathsep)
        return [path for path in dict.fromkeys(paths) if os.path.exists(path)]

    async def load(self, refused: bool = False) -> None:
        from netready.kube.kubeconfig import choice, document, login, proxies

        current, merged = self._login, None
        if self._reread or not current:
            if self._needs_a_file and not self.exists():
                raise UserError(printable(f"kubeconfig {self._path}: no such file"))
            merged = document.merge(self._files())
        try:
            if merged:
                chosen = choice.choose(merged, self._context, self._flags)
                current = current if current and current.choice == chosen else login.Login(chosen)
            assert current
            cluster, user = current.choice.cluster, current.choice.user
            headers = impersonating({name: getattr(user, name) for name in IMPERSONATION})
            proxy = proxies.proxy_for(cluster.server, cluster.proxy_url)
            await current.load(refused)
        except UserError as error:
            raise UserError(printable(f"kubeconfig {self._path}: {error}")) from error
        if not self._login:
            self.namespace = current.choice.context.namespace or "default"
        self._login, name = current, current.choice.context_name
        self.server, self.tls, self.proxy = cluster.server, current.tls, proxy
        self.server_name = cluster.tls_server_name or None
        self.headers = headers + ([("Accept-Encoding", "identity")] if cluster.disable_compression else [])
        self.origin = f"context {name}" if name else "no context"


def impersonating(flags: Flags) -> list[tuple[str, str]]:
    user, uid, groups, extra = (flags.get(name) for name in IMPERSONATION)
    if not user and (uid or groups or extra):
        raise UserError("to impersonate a group or a uid, name a user too, with --as")
    headers = [("Impersonate-User", user)] if user else []
    headers += [("Impersonate-Uid", uid)] if uid else []
    headers += [("Impersonate-Group", group) for group in groups or ()]
    for key, values in (extra or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return headers


class _AnyNameContext(ssl.SSLContext):
    """Sends and verifies a server's name as it is written, as kubectl does.

    Python holds a name that is given as text to the limits of DNS, though a tls-server-name is never looked
    up. It takes a name that is given as bytes as it is.
    """

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        if isinstance(server_hostname, str) and server_hostname.isascii():
            server_hostname = server_hostname.encode()
        return super().wrap_bio(incoming, outgoing, server_side, server_hostname, session)


def trusting(cafile: str | None = None, cadata: str | None = None) -> ssl.SSLContext:
    # This protocol verifies the certificate and its name. Unlike Python 3.13's default context, it does not
    # check strictly, which would refuse many clusters' certificates that kubectl accepts.
    context = _AnyNameContext(ssl.PROTOCOL_TLS_CLIENT)
    if cafile or cadata:
        context.load_verify_locations(cafile, cadata=cadata)
    else:
        context.load_default_certs()
    # A cluster's CA may be an intermediate certificate, and clients are then not given the root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
