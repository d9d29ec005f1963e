"""What the cluster commands share: a connection, paged lists, and the agents' settings."""

import asyncio
import contextlib
import sys
from argparse import Namespace
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TypeVar

import aiohttp
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt

from netready import names
from netready.commands.shared.flags import overrides, refuse
from netready.engine.formats import load_settings, parse_settings
from netready.kube.client import METADATA_LIST, NODES, Api, Params
from netready.kube.credentials import IMPERSONATION, Credentials, InCluster, Kubeconfig, impersonating
from netready.kube.errors import ApiError, backoff
from netready.kube.leases import leases_path
from netready.kube.slots import ALL_LEASES
from netready.model import Json
from netready.profiles.settings import Settings
from netready.util.errors import UserError
from netready.util.text import printable

T = TypeVar("T")

_PAGE = 500
_TRIES = 4


def run(arguments: Namespace, work: Callable[[Api, Namespace], Awaitable[int]], writes: bool = False) -> int:
    """With `writes`, it first says which cluster this is."""

    async def connected() -> int:
        credentials = _credentials(arguments)
        await credentials.load()
        credentials.namespace = arguments.namespace or credentials.namespace
        async with Api(credentials) as api:
            if server := getattr(arguments, "api_server", None):
                api.configured = server.rstrip("/")
            # A laptop's link can be far slower than a node's.
            seconds = overrides(arguments).get("request_timeout", 60)
            api.limits = aiohttp.ClientTimeout(total=seconds or None, sock_connect=5)
            if writes:
                print(printable(f"netready: {described(api)}"), file=sys.stderr)
            return await work(api, arguments)

    try:
        return asyncio.run(connected())
    except ApiError as error:
        raise UserError(str(error)) from error
    except ExceptionGroup as group:
        raise group.exceptions[0] from None  # a closed pipe, while writes were under way
    except (LookupError, TypeError, AttributeError) as error:
        raise UserError(f"the server sent an object that netready does not understand: {error!r}") from error


def _credentials(arguments: Namespace) -> Credentials:
    """Those that kubectl would use."""
    flags = overrides(arguments)
    kubeconfig = Kubeconfig(arguments.kubeconfig, arguments.context, flags, reread=False)
    if arguments.kubeconfig or "server" in flags or kubeconfig.exists() or not InCluster.available():
        return kubeconfig
    given = {*flags, *(["context"] if arguments.context else [])}
    refuse(given - {"request_timeout", *IMPERSONATION}, "needs a kubeconfig, and this pod has none")
    account = InCluster()
    account.headers = impersonating(flags)
    return account


def described(api: Api) -> str:
    user = dict(api.credentials.headers).get("Impersonate-User")
    return f"{api.credentials.origin}, server {' or '.join(api.servers)}" + (f", as {user}" if user else "")


def is_passing(error: BaseException) -> bool:
    return isinstance(error, ApiError) and (error.status in (0, 409, 429) or error.status >= 500)


async def patiently(work: Callable[[], Awaitable[T]], tries: int = _TRIES) -> T:
    """A few more tries after a lost race or a passing fault. A person is waiting, so not for ever."""
    async for attempt in AsyncRetrying(
        retry=retry_if_exception(is_passing),
        stop=stop_after_attempt(tries),
        wait=lambda state: backoff(state.attempt_number - 1),
        reraise=True,
    ):
        with attempt:
            result = await work()
    return result


async def items(
    api: Api, path: str, params: Params | None = None, accept: str = "application/json"
) -> AsyncGenerator[Json]:
    """One page at a time, so that 5,000 Nodes never sit in memory together."""
    query = {"limit": _PAGE, **(params or {})}
    while True:
        page = await patiently(lambda: api.get(path, query, accept))
        for item in page.get("items") or ():
            yield item
        if not (token := page.get("metadata", {}).get("continue")):
            return
        query["continue"] = token


async def if_allowed(
    api: Api, path: str, params: Params | None = None, accept: str = "application/json"
) -> list[Json] | None:
    """None if the user may not list them, and nothing if the cluster has no such kind."""
    try:
        return [item async for item in items(api, path, params, accept)]
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return None if error.status == 403 else []


async def slots(api: Api, node_uid: str | None = None) -> list[Json] | None:
    """The budget's Leases, or one Node's."""
    return await leases(api, names.SLOT_HOLDER_LABEL + (f"={node_uid}" if node_uid else ""))


async def leases(api: Api, label: str) -> list[Json] | None:
    """In any namespace, if the user may look there."""
    selector = {"labelSelector": label}
    found = await if_allowed(api, ALL_LEASES, selector)
    return await if_allowed(api, leases_path(api.credentials.namespace), selector) if found is None else found


async def node_named(api: Api, name: str) -> Json:
    node = await patiently(lambda: api.find(f"{NODES}/{name}"))
    if node is None:
        raise UserError(f"there is no Node named {name}")
    return node


def trusted_namespaces(api: Api) -> tuple[str, str]:
    return api.credentials.namespace, "netready"


async def agent_settings(api: Api, arguments: Namespace, for_writing: bool = False) -> Settings:
    """From --config, else from the agents' ConfigMap, else the defaults.

    Anyone can put those labels on a ConfigMap of their own. So the taint keys that a command removes come
    only from the namespace that the user is in, or the usual one.
    """
    if arguments.config:
        return load_settings(arguments.config)
    trusted = trusted_namespaces(api)
    listed = await if_allowed(api, "/api/v1/configmaps", {"labelSelector": names.AGENT_SELECTOR}) or ()
    for found in sorted(listed, key=lambda one: one["metadata"]["namespace"] not in trusted):
        namespace, text = found["metadata"]["namespace"], (found.get("data") or {}).get("config.yaml")
        if text is not None and for_writing and namespace not in trusted:
            print(f"netready: to use the agents' config in {namespace}, give -n {namespace}", file=sys.stderr)
        elif text is not None:
            with contextlib.suppress(UserError):
                return parse_settings(text.encode(), "the agents' ConfigMap")
    return Settings()


async def node_names(api: Api, selector: str | None = None) -> list[str]:
    params: Params = {"labelSelector": selector} if selector else {}
    return [node["metadata"]["name"] async for node in items(api, NODES, params, METADATA_LIST)]
