"""What the cluster commands share: a connection, paged lists, and the agents' settings."""

import asyncio
import contextlib
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt

from netready import names
from netready.config import Settings, load_settings, parse_settings
from netready.kube.client import NODES, Api, Params
from netready.kube.credentials import Credentials, InCluster, Kubeconfig
from netready.kube.errors import ApiError, backoff
from netready.model import Json, UserError
from netready.yamlfile import Duration

T = TypeVar("T")

_PAGE = 500
_TRIES = 4


def run(arguments: Namespace, work: Callable[[Api, Namespace], Awaitable[int]]) -> int:
    async def connected() -> int:
        kubeconfig = Kubeconfig(arguments.kubeconfig, arguments.context)
        in_pod = not arguments.kubeconfig and not kubeconfig.exists() and InCluster.available()
        credentials: Credentials = InCluster() if in_pod else kubeconfig
        await credentials.load()
        credentials.namespace = arguments.namespace or credentials.namespace
        async with Api(credentials) as api:
            api.configured = arguments.api_server and arguments.api_server.rstrip("/")
            return await work(api, arguments)

    try:
        return asyncio.run(connected())
    except ApiError as error:
        raise UserError(str(error)) from error


async def patiently(work: Callable[[], Awaitable[T]], tries: int = _TRIES) -> T:
    """A few more tries after a lost race or a passing fault. A person is waiting, so not for ever."""
    passing = retry_if_exception(
        lambda e: isinstance(e, ApiError) and (e.status in (0, 409, 429) or e.status >= 500)
    )
    async for attempt in AsyncRetrying(
        retry=passing,
        stop=stop_after_attempt(tries),
        wait=lambda state: backoff(state.attempt_number - 1),
        reraise=True,
    ):
        with attempt:
            result = await work()
    return result


async def items(api: Api, path: str, params: Params | None = None) -> AsyncIterator[Json]:
    """One page at a time, so that 5,000 Nodes never sit in memory together."""
    query = {"limit": _PAGE, **(params or {})}
    while True:
        page = await patiently(lambda: api.get(path, query))
        for item in page.get("items") or ():
            yield item
        if not (token := page.get("metadata", {}).get("continue")):
            return
        query["continue"] = token


async def node_named(api: Api, name: str) -> Json:
    node = await patiently(lambda: api.find(f"{NODES}/{name}"))
    if node is None:
        raise UserError(f"there is no Node named {name}")
    return node


async def agent_settings(api: Api, arguments: Namespace) -> Settings:
    """From --config, else from the agents' ConfigMap, else the defaults."""
    if arguments.config:
        return load_settings(arguments.config)
    try:
        async for found in items(api, "/api/v1/configmaps", {"labelSelector": names.AGENT_SELECTOR}):
            if "config.yaml" in (found.get("data") or {}):
                with contextlib.suppress(UserError):
                    return parse_settings(found["data"]["config.yaml"].encode(), "the agents' ConfigMap")
    except ApiError as error:
        if error.status != 403:
            raise
    return Settings()


def duration(flag: str, text: str) -> float:
    try:
        return Duration.parse(text)
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from error
