"""Turns the chosen cluster and user into a TLS context and an Authorization header.

The loader in the `kubernetes` package is not used for this. It runs a plugin even when a token is given, goes
on with no credentials when the plugin fails, and keeps the newline at the end of a token file.
"""

import base64
import contextlib
import ssl

from netready.kube.credentials import IssuedCredential
from netready.kube.kubeconfig import pem, plugin
from netready.kube.kubeconfig.choice import Choice
from netready.kube.kubeconfig.document import AuthProvider
from netready.util import yamlfile
from netready.util.errors import UserError


class Login:
    tls: ssl.SSLContext

    def __init__(self, choice: Choice) -> None:
        self.choice = choice
        # An issued credential is kept until it expires, because getting another may prompt for a password.
        self.issued: IssuedCredential | None = None
        self._token = choice.user.token

    async def load(self, refused: bool) -> None:
        """Reads the user's files again. `refused` says that the API server rejected the last credential."""
        cluster, user = self.choice.cluster, self.choice.user
        authority = pem.content(
            "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
        )
        certificate = pem.content("client-certificate", user.client_certificate, user.client_certificate_data)
        client = b""
        if certificate is not None:
            key = pem.content("client-key", user.client_key, user.client_key_data)
            client = certificate + b"\n" + (key or b"")
        if user.token_file and not self._token:
            self._token = self._token_in_file()
        if refused or not self.issued or self.issued.expired:
            # A token, a user name or a client certificate takes precedence over an exec plugin, so that
            # --token works without running the plugin.
            if user.exec and not (self._token or user.username or client):
                self.issued = await plugin.run(user.exec, cluster, authority)
            elif user.auth_provider and not (self._token or user.username):
                self.issued = await self._from_provider(user.auth_provider)
        client = client or (self.issued.client if self.issued else b"")
        self.tls = pem.context(authority, not cluster.insecure_skip_tls_verify, client)

    def authorization(self) -> str | None:
        user = self.choice.user
        if user.token_file:
            # A tokenFile wins over `token`. If the file is unreadable during rotation, the last token stays.
            with contextlib.suppress(UserError):
                self._token = self._token_in_file()
        if token := self._token or (self.issued and self.issued.token):
            return f"Bearer {token.strip()}"
        if user.username:
            return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return None

    async def _from_provider(self, provider: AuthProvider) -> IssuedCredential:
        if provider.name != "oidc":
            instead = "gke-gcloud-auth-plugin" if provider.name == "gcp" else "an exec plugin"
            raise UserError(f"its auth-provider {provider.name} is not supported; use {instead}")
        # This import brings in the `kubernetes` package, which costs 18 MiB that other logins do not need.
        from netready.kube.kubeconfig import oidc

        assert self.choice.user_file
        return await oidc.id_token(provider.config, self.choice.user_file, self.choice.context.user)

    def _token_in_file(self) -> str:
        path = self.choice.user.token_file
        try:
            token = yamlfile.read(path).decode("utf-8-sig", "replace").strip()
        except UserError as error:
            raise UserError(f"tokenFile {error}") from error
        if not token:
            raise UserError(f"tokenFile {path}: it is empty")
        return token
