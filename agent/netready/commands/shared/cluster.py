"""What the cluster commands share: a connection, paged lists, and the agents' settings."""

import asyncio
import contextlib
from argparse import Namespace
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import aiohttp

from netready import names
from netready.commands.shared import progress
from netready.commands.shared.flags import overrides, refuse
from netready.commands.shared.output import say
from netready.engine.formats import load_settings, parse_settings
from netready.kube import pacing
from netready.kube.client import METADATA_LIST, NODES, Api, Params
from netready.kube.credentials import IMPERSONATION, Credentials, InCluster, Kubeconfig, impersonating
from netready.kube.errors import ApiError
from netready.kube.leases import ALL_LEASES, leases_path
from netready.kube.paging import pages
from netready.model import Json
from netready.profiles.settings import Settings
from netready.util.errors import UserError

T = TypeVar("T")

PAGE = 500
PODS = "/api/v1/pods"
DAEMON_SETS = "/apis/apps/v1/daemonsets"
AGENTS = {"labelSelector": names.AGENT_SELECTOR}

# A Keep function takes a listed object, and returns what to keep of it: nothing, a part, or some findings.
Keep = Callable[[Json], Iterable[Json]]


def run(arguments: Namespace, work: Callable[[Api, Namespace], Awaitable[int]], writes: bool = False) -> int:
    """Connects to the cluster and runs `work`. A command that `writes` first prints which cluster that is."""

    async def connected() -> int:
        credentials = _credentials(arguments)
        await credentials.load()
        credentials.namespace = arguments.namespace or credentials.namespace
        async with Api(credentials) as api:
            if server := getattr(arguments, "api_server", None):
                api.configured = server.rstrip("/")
            # The default time-out is long, because a laptop's connection can be far slower than a node's.
            seconds = overrides(arguments).get("request_timeout", 60)
            api.limits = aiohttp.ClientTimeout(total=seconds or None, sock_connect=5)
            if writes:
                say(described(api))
            with progress.shown(lambda: api.is_renewing):
                return await work(api, arguments)

    try:
        return asyncio.run(connected())
    except ApiError as error:
        raise UserError(str(error)) from error
    except ExceptionGroup as group:
        # A TaskGroup wraps an error such as a closed pipe, which main() must see unwrapped.
        raise group.exceptions[0] from None


def _credentials(arguments: Namespace) -> Credentials:
    """Returns the credentials that kubectl would use."""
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


def is_transient(error: BaseException) -> bool:
    return isinstance(error, ApiError) and (error.status in (0, 409, 429) or error.status >= 500)


@contextlib.contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Leaves the block without an error if the API server answers with one of these HTTP statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


async def with_retries(work: Callable[[], Awaitable[T]], tries: int | None = None) -> T:
    """Retries after a conflict or a transient error, but only a few times, because a person is waiting."""
    schedule = replace(pacing.COMMAND_RETRY, attempts=tries) if tries else pacing.COMMAND_RETRY

    # tenacity awaits only a coroutine function, and `work` may be a lambda that returns a coroutine.
    async def attempt() -> T:
        return await work()

    return await pacing.retrying(schedule, when=is_transient)(attempt)


async def items(
    api: Api, path: str, params: Params | None = None, accept: str = "application/json"
) -> AsyncGenerator[Json]:
    """Lists one page at a time, so that 5,000 Nodes never sit in memory together."""
    retry = pacing.retrying(pacing.COMMAND_RETRY, when=is_transient)
    count = 0
    async for page in pages(api, path, {"limit": PAGE, **(params or {})}, accept=accept, retry=retry):
        count += len(page.get("items") or ())
        if count >= PAGE:
            progress.note(f"read {count:,} {path.rpartition('/')[2]}")
        for item in page.get("items") or ():
            if not isinstance(item.get("metadata"), dict):
                raise UserError(f"netready does not understand the server's list of {path}")
            yield item


def whole(item: Json) -> Iterable[Json]:
    return (item,)


async def if_allowed(
    api: Api, path: str, params: Params | None = None, accept: str = "application/json", keep: Keep = whole
) -> list[Json] | None:
    """Lists objects. Returns None if the user may not list the kind, and [] if the cluster lacks the kind.

    A list that grows with the cluster needs `keep`, since 5,000 whole pods take hundreds of MiB.
    """
    try:
        return [kept async for item in items(api, path, params, accept) for kept in keep(item)]
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return None if error.status == 403 else []


async def slots(api: Api, node_uid: str | None = None) -> list[Json] | None:
    """Returns the Leases that are the budget's slots: all of them, or those that one Node holds."""
    return await leases(api, names.SLOT_HOLDER_LABEL + (f"={node_uid}" if node_uid else ""))


async def leases(api: Api, label: str) -> list[Json] | None:
    """Lists the Leases with a label in all namespaces or, if that is forbidden, in the user's namespace."""
    selector = {"labelSelector": label}
    found = await if_allowed(api, ALL_LEASES, selector)
    return await if_allowed(api, leases_path(api.credentials.namespace), selector) if found is None else found


async def node_named(api: Api, name: str) -> Json:
    node = await with_retries(lambda: api.find(f"{NODES}/{name}"))
    if node is None:
        raise UserError(f"there is no Node named {name}")
    return node


def trusted_namespaces(api: Api) -> tuple[str, str]:
    return api.credentials.namespace, "netready"


async def agent_settings(api: Api, arguments: Namespace, for_writing: bool = False) -> Settings:
    """Reads the settings from --config, else from the agents' ConfigMap, else uses the defaults.

    Anyone can put the agents' labels on a ConfigMap of their own. A command that changes the cluster
    therefore takes its settings only from the user's namespace or from the namespace netready.
    """
    if arguments.config:
        return load_settings(arguments.config)
    trusted = trusted_namespaces(api)
    listed = await if_allowed(api, "/api/v1/configmaps", AGENTS) or ()
    for found in sorted(listed, key=lambda config_map: config_map["metadata"]["namespace"] not in trusted):
        namespace, text = found["metadata"]["namespace"], (found.get("data") or {}).get("config.yaml")
        if text is not None and for_writing and namespace not in trusted:
            say(f"to use the agents' config in {namespace}, give -n {namespace}")
        elif text is not None:
            with contextlib.suppress(UserError):
                return parse_settings(text.encode(), "the agents' ConfigMap")
    return Settings()


async def node_names(api: Api, selector: str | None = None) -> list[str]:
    params: Params = {"labelSelector": selector} if selector else {}
    return [node["metadata"]["name"] async for node in items(api, NODES, params, METADATA_LIST)]
