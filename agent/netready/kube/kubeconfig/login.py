"""Turns the chosen cluster and user into a TLS context and an Authorization header."""

import base64
import contextlib
import ssl

from netready.kube.kubeconfig import pem, plugin, providers
from netready.kube.kubeconfig.choice import Choice
from netready.kube.kubeconfig.grant import Grant
from netready.util import yamlfile
from netready.util.errors import UserError


class Login:
    tls: ssl.SSLContext

    def __init__(self, choice: Choice) -> None:
        self.choice = choice
        # From a plugin or a provider. It is kept while it lasts, as a person may have typed for it.
        self.grant: Grant | None = None
        self._token = choice.user.token

    async def load(self, refused: bool) -> None:
        cluster, user = self.choice.cluster, self.choice.user
        authority = pem.content(
            "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
        )
        certificate = pem.content("client-certificate", user.client_certificate, user.client_certificate_data)
        client = b""
        if certificate is not None:
            client = (
                certificate
                + b"\n"
                + (pem.content("client-key", user.client_key, user.client_key_data) or b"")
            )
        if user.token_file and not self._token:
            self._token = self._token_in_file()
        if refused or not self.grant or self.grant.expired:
            # Any other way to log in comes before a plugin, so that --token can stand in for one.
            if user.exec and not (self._token or user.username or client):
                self.grant = await plugin.run(user.exec, cluster, authority)
            elif user.auth_provider and not (self._token or user.username):
                self.grant = await providers.grant(user.auth_provider, self.choice)
        client = client or (self.grant.client if self.grant else b"")
        self.tls = pem.context(authority, not cluster.insecure_skip_tls_verify, client)

    def authorization(self) -> str | None:
        user = self.choice.user
        if user.token_file:
            # The file wins over `token`. While it is being rotated, the last token stays.
            with contextlib.suppress(UserError):
                self._token = self._token_in_file()
        if token := self._token or (self.grant and self.grant.token):
            return f"Bearer {token.strip()}"
        if user.username:
            return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return None

    def _token_in_file(self) -> str:
        path = self.choice.user.token_file
        try:
            token = yamlfile.read(path).decode("utf-8-sig", "replace").strip()
        except UserError as error:
            raise UserError(f"tokenFile {error}") from error
        if not token:
            raise UserError(f"tokenFile {path}: it is empty")
        return token
