"""The `oidc` auth-provider, which keeps an ID token in the kubeconfig and renews the token when it expires.

The `kubernetes` package talks to the issuer. The package's loader is bypassed, because that loader skips the
TLS checks on an issuer that has no CA in the kubeconfig, and rewrites the file in place with no lock.
"""

import base64
import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import yaml
from kubernetes.aio.config import ConfigException
from kubernetes.aio.config.openid import OpenIDRequestor

from netready.kube.credentials import IssuedCredential
from netready.kube.kubeconfig import document, pem, proxies
from netready.util.errors import UserError

# A token counts as expired this many seconds early, so that it does not expire on its way to the server.
_EXPIRY_MARGIN = 10


async def id_token(config: dict[str, str], path: Path, user_name: str) -> IssuedCredential:
    """Returns the token in `config`. An expired token is renewed, and saved in the kubeconfig at `path`."""
    if (stored := _stored_token(config)) and not stored.expired:
        return stored
    try:
        with _locked(path):
            # The file is read again under the lock, because kubectl may have renewed the token meanwhile.
            kubeconfig = document.parse(str(path))
            config = _provider_config(kubeconfig, user_name)
            if not (stored := _stored_token(config)) or stored.expired:
                # An issuer may accept a refresh token only once. Rewriting the file unchanged proves
                # that the next refresh token can be saved, before the present one is spent.
                _rewrite(path, path.read_bytes())  # noqa: ASYNC240
                config |= await _renewed_tokens(config)
                _rewrite(path, yaml.safe_dump(kubeconfig).encode())
    except OSError as error:
        cause = f"{error.filename2 or error.filename or path}: {error.strerror}"
        raise UserError(f"its id-token has expired, and a new one could not be stored: {cause}") from error
    return _stored_token(config) or IssuedCredential()


def _stored_token(config: dict[str, str]) -> IssuedCredential | None:
    if not (token := config.get("id-token")):
        return None
    try:
        _, claims, _ = token.split(".")
        expiry = json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", 0)
        return IssuedCredential(token, expires_at=expiry - _EXPIRY_MARGIN)
    except (ValueError, TypeError, AttributeError):
        raise UserError("its id-token is not a JWT") from None


def _provider_config(kubeconfig: Any, user_name: str) -> dict[str, str]:
    try:
        (entry,) = (user for user in kubeconfig["users"] if user.get("name") == user_name)
        config: dict[str, str] = entry["user"]["auth-provider"].setdefault("config", {})
        return config
    except (LookupError, TypeError, ValueError):
        raise UserError(f"the user {user_name} has changed since it was read") from None


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Holds the same lock file that kubectl creates while it changes a kubeconfig."""
    lock = Path(f"{path}.lock")
    lock.touch(exist_ok=False)
    try:
        yield
    finally:
        lock.unlink()


def _rewrite(path: Path, content: bytes) -> None:
    """Replaces the file atomically, so that a crash or a full disk cannot destroy the user's logins."""
    # A symbolic link must stay a link, so the file that it points to is the one to replace.
    target = path.resolve()
    # A rename would replace even a read-only file, so the right to write is tested first.
    os.close(os.open(target, os.O_WRONLY))
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        # If the old owner and group cannot be kept, the new file stays readable by this user alone.
        with contextlib.suppress(PermissionError):
            if hasattr(os, "chown"):
                os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)


class _OidcIssuer(OpenIDRequestor):  # type: ignore[misc]
    """The package's OIDC client, corrected to choose a proxy and to name the client as kubectl does."""

    def __init__(self, config: dict[str, str]) -> None:
        key, url = "idp-certificate-authority", config["idp-issuer-url"]
        self._tls = pem.context(pem.content(key, config.get(key, ""), config.get(f"{key}-data", "")))
        self._proxy = proxies.proxy_for(url, "")
        if self._proxy and self._proxy.startswith("socks5"):
            raise UserError("its id-token has expired; behind a SOCKS proxy, run kubectl once to renew it")
        # The package checks the issuer's certificate only if it is given a TLS context.
        super().__init__(config["client-id"], config.get("client-secret") or "", url, self._tls)

    def _client_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls),
            proxy=self._proxy,
            timeout=aiohttp.ClientTimeout(30),
            raise_for_status=True,
        )

    async def _post(self, session: aiohttp.ClientSession, url: str, data: dict[str, str]) -> Any:
        """Posts to the OIDC issuer, with the client's id and secret in a Basic Authorization header.

        If the issuer refuses that, they are sent as form fields. OAuth allows both, and an issuer may accept
        only one.
        """
        client, secret = self._client_id, self._client_secret
        login = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
        with contextlib.suppress(aiohttp.ClientResponseError):
            return await super()._post(session, url, data=data, headers={"Authorization": f"Basic {login}"})
        named = {"client_id": client} | ({"client_secret": secret} if secret else {})
        return await super()._post(session, url, data=data | named)


async def _renewed_tokens(config: dict[str, str]) -> dict[str, str]:
    if missing := [key for key in ("refresh-token", "idp-issuer-url", "client-id") if not config.get(key)]:
        raise UserError(f"its id-token has expired, and it has no {missing[0]} to get a new one with")
    refresh_token, url = config["refresh-token"], config["idp-issuer-url"]
    issuer = _OidcIssuer(config)
    try:
        answer = await issuer.refresh_token(refresh_token)
        return {"id-token": answer["id_token"], "refresh-token": answer.get("refresh_token") or refresh_token}
    except ConfigException as error:
        # The package replaces aiohttp's error with its own, which leaves out the HTTP status.
        refusal = error.__context__
        if isinstance(refusal, aiohttp.ContentTypeError):
            cause = "its answer is not marked as JSON"
        else:
            cause = f"it answers {getattr(refusal, 'status', error)}; log in again"
    except (KeyError, TypeError, json.JSONDecodeError):
        # The package does not check the shape of the issuer's answers before it indexes them.
        cause = "it gives no id_token"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = str(error) or "timed out"
    raise UserError(f"its id-token has expired, and {url} does not renew it: {cause}")
