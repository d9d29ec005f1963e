"""The auth-provider of older kubeconfigs."""

import base64
import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import msgspec
import yaml

from netready.kube.kubeconfig import document, pem, proxies
from netready.kube.kubeconfig.choice import Choice
from netready.kube.kubeconfig.document import AuthProvider
from netready.kube.kubeconfig.grant import Grant
from netready.model import Json
from netready.util.errors import UserError

_MARGIN = 10


async def grant(provider: AuthProvider, choice: Choice) -> Grant:
    if provider.name == "gcp":
        return await _from_google(provider)
    if provider.name != "oidc":
        raise UserError(f"its auth-provider {provider.name} is not supported; use an exec plugin")
    if (stored := _id_token(provider.config)) and not stored.expired:
        return stored
    assert choice.user_file
    # An issuer may take a refresh token only once. So be sure first that its successor can be stored.
    with _locked(choice.user_file):
        whole = document.parse(str(choice.user_file))
        config = _config_in(whole, choice.context.user)
        # kubectl may have renewed it since the file was read.
        if not (stored := _id_token(config)) or stored.expired:
            config |= await _refreshed(config)
            choice.user_file.write_text(yaml.safe_dump(whole), encoding="utf-8")
    return _id_token(config) or Grant()


def _config_in(whole: Any, user: str) -> dict[str, str]:
    try:
        (entry,) = (one for one in whole["users"] if one.get("name") == user)
        config: dict[str, str] = entry["user"]["auth-provider"].setdefault("config", {})
        return config
    except (LookupError, TypeError, ValueError):
        raise UserError(f"the user {user} has changed since it was read") from None


def _id_token(config: dict[str, str]) -> Grant | None:
    if not (token := config.get("id-token")):
        return None
    try:
        _, claims, _ = token.split(".")
        return Grant(
            token, expires_at=json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", 0) - _MARGIN
        )
    except (ValueError, TypeError, AttributeError):
        raise UserError("its id-token is not a JWT") from None


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """With the lock that kubectl takes."""
    lock = Path(f"{path}.lock")
    try:
        os.close(os.open(path, os.O_WRONLY))
        lock.touch(exist_ok=False)
    except OSError as error:
        raise UserError(
            f"its id-token has expired, and a new one could not be stored: {error.filename}: {error.strerror}"
        ) from error
    try:
        yield
    finally:
        lock.unlink()


async def _refreshed(config: dict[str, str]) -> dict[str, str]:
    """The kubernetes package can do this too, but it does not check the issuer's certificate."""
    if missing := [key for key in ("refresh-token", "idp-issuer-url", "client-id") if not config.get(key)]:
        raise UserError(f"its id-token has expired, and it has no {missing[0]} to get a new one with")
    key, issuer = "idp-certificate-authority", config["idp-issuer-url"].rstrip("/")
    tls = pem.context(pem.content(key, config.get(key, ""), config.get(f"{key}-data", "")))

    async def ask(method: str, url: str, **options: Any) -> Json:
        proxy = proxies.proxy_for(url, "")
        if proxy and proxy.startswith("socks5"):
            raise UserError("its id-token has expired; behind a SOCKS proxy, run kubectl once to renew it")
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30), raise_for_status=True) as session,
            session.request(method, url, ssl=tls, proxy=proxy, **options) as response,
        ):
            return msgspec.json.decode(await response.read(), type=dict[str, Any])

    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    client, secret = config["client-id"], config.get("client-secret") or ""
    login = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    try:
        endpoint = (await ask("GET", f"{issuer}/.well-known/openid-configuration"))["token_endpoint"]
        try:
            answer = await ask("POST", endpoint, data=form, headers={"Authorization": f"Basic {login}"})
        except aiohttp.ClientResponseError:
            # OAuth has two ways to name the client, and an issuer need take only one.
            named = {"client_id": client} | ({"client_secret": secret} if secret else {})
            answer = await ask("POST", endpoint, data=form | named)
        return {
            "id-token": answer["id_token"],
            "refresh-token": answer.get("refresh_token") or form["refresh_token"],
        }
    except aiohttp.ClientResponseError as error:
        cause = f"it answers {error.status}; log in again"
    except (KeyError, msgspec.DecodeError):
        cause = "it gives no id_token"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = str(error) or "timed out"
    raise UserError(f"its id-token has expired, and {issuer} does not renew it: {cause}")


async def _from_google(provider: AuthProvider) -> Grant:
    """kubectl has dropped this one, but earlier releases of netready took it."""
    from kubernetes.aio.config.kube_config import KubeConfigLoader

    alone = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {}}],
        "users": [{"name": "it", "user": {"auth-provider": msgspec.to_builtins(provider)}}],
    }
    try:
        return Grant((await KubeConfigLoader(alone, "it").load_gcp_token()).removeprefix("Bearer "))
    except Exception as error:
        raise UserError(f"its auth-provider gcp failed: {error}; use gke-gcloud-auth-plugin") from error
