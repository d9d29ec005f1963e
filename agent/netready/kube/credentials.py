"""Where the API server is and how to prove who we are: a service account, or a kubeconfig."""

import logging
import os
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from netready.util.errors import UserError
from netready.util.text import printable

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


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
    """Needs only a token and a CA, and so spares every node the memory of the kubernetes package."""

    origin = "this pod's service account"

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
            self.tls = _context(str(SERVICE_ACCOUNT / "ca.crt"))
            namespace = SERVICE_ACCOUNT / "namespace"
            self.namespace = namespace.read_text().strip() if namespace.exists() else "default"
        except OSError as error:
            raise UserError(
                f"cannot read the service account in {SERVICE_ACCOUNT}: {error.strerror}"
            ) from error


class Kubeconfig(Credentials):
    def __init__(self, path: str | None, context: str | None = None) -> None:
        self._path = path or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        self._context = context
        self._authorization: str | None = None

    def exists(self) -> bool:
        return any(os.path.exists(path) for path in self._path.split(os.pathsep))

    def authorization(self) -> str | None:
        return self._authorization

    async def load(self) -> None:
        if not self.exists():
            raise UserError(printable(f"kubeconfig {self._path}: no such file"))
        complaints = _Complaints()
        # The loader only logs that an exec plugin failed, and goes on without credentials.
        loader_log = logging.getLogger("kubernetes.aio.config.kube_config")
        loader_log.addFilter(complaints)
        try:
            await self._load()
        except Exception as error:
            raise UserError(printable(f"kubeconfig {self._path}: {_cause(error)}")) from error
        finally:
            loader_log.removeFilter(complaints)
        if complaints.said:
            raise UserError(
                printable(f"kubeconfig {self._path}: its exec plugin failed: {complaints.said[0]}")
            )

    async def _load(self) -> None:
        from kubernetes.aio.client import Configuration
        from kubernetes.aio.config import load_kube_config

        config: Any = Configuration()
        loader = await load_kube_config(self._path, self._context, config, persist_config=False)
        tls = _context(config.ssl_ca_cert)
        if config.cert_file:
            tls.load_cert_chain(config.cert_file, config.key_file)
        if not config.verify_ssl:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if not config.host:
            raise ValueError("the context's cluster has no server")
        # As kubectl does, take an address without a scheme.
        server = config.host if "://" in config.host else f"https://{config.host}"
        self.server, self.tls = server.rstrip("/"), tls
        self.server_name, self.proxy = config.tls_server_name, config.proxy
        self.origin = f"context {loader.current_context['name']}"
        self.namespace = loader.current_context["context"].get("namespace") or "default"
        self._authorization = next((value.strip() for value in config.api_key.values()), None)


def _cause(error: Exception) -> object:
    if isinstance(error, TypeError | AttributeError):
        return "it is empty, or not laid out as a kubeconfig"
    if isinstance(error, UnicodeError):
        return "it is not UTF-8 text; save it as UTF-8"
    if isinstance(error, ssl.SSLError):
        return "a certificate or key in it is not valid PEM, or they do not belong together"
    # A YAML error quotes the line at fault, which may hold a token.
    return getattr(error, "problem", None) or error


class _Complaints(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self.said: list[str] = []

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            self.said.append(record.getMessage())
        return False


def url_of(host: str, port: object) -> str:
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def _context(ca_file: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file)
    # Python 3.13 turned this on. It refuses certificates that many clusters have and kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
