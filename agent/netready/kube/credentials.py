"""Where the API server is and how to prove who we are: a service account, or a kubeconfig."""

import os
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from netready.util.errors import UserError
from netready.util.text import printable

if TYPE_CHECKING:
    from netready.kube.kubeconfig.login import Login

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
IMPERSONATION = ("as_user", "as_uid", "as_groups", "as_user_extra")

# kubectl's flags, under the names of the fields in kubeconfig/document.py that they replace.
Flags = Mapping[str, Any]


class Credentials:
    server: str
    namespace: str
    # For a person: "context prod".
    origin: str
    tls: ssl.SSLContext
    # The name to expect in the certificate, if not the one in the URL.
    server_name: str | None = None
    proxy: str | None = None
    # Sent with each request, such as whom to impersonate.
    headers: Sequence[tuple[str, str]] = ()

    def proxy_for(self, server: str) -> str | None:
        return self.proxy

    def expired(self) -> bool:
        return False

    async def replace(self) -> None:
        """After the API server has refused them."""
        await self.load()

    def authorization(self) -> str | None:
        raise NotImplementedError

    async def load(self) -> None:
        """Reads everything again, as after a refused token or an unknown certificate."""
        raise NotImplementedError


class InCluster(Credentials):
    """Needs only a token and a CA, and takes no proxy from the environment."""

    origin = "this pod's service account"
    namespace = ""

    @staticmethod
    def available() -> bool:
        return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and (SERVICE_ACCOUNT / "token").exists()

    def authorization(self) -> str | None:
        # The kubelet rotates it, and reading costs less than knowing when.
        return "Bearer " + (SERVICE_ACCOUNT / "token").read_text().strip()

    async def load(self) -> None:
        self.server = url_of(
            os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        )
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
    """Without `reread` the files are read once, so that switching contexts never moves a running command."""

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
        return bool(self._login and self._login.grant and self._login.grant.expired)

    async def load(self) -> None:
        await self._load(refused=False)

    async def replace(self) -> None:
        await self._load(refused=True)

    def _files(self) -> list[str]:
        paths = [self._path] if os.path.exists(self._path) else self._path.split(os.pathsep)
        return [path for path in dict.fromkeys(paths) if os.path.exists(path)]

    async def _load(self, refused: bool) -> None:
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


def url_of(host: str, port: object) -> str:
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def trusting(cafile: str | None = None, cadata: str | None = None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=cafile, cadata=cadata)
    # Python 3.13 turned this on. It refuses certificates that many clusters have and kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # A cluster's CA may be an intermediate, whose root nobody hands out.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
