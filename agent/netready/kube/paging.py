"""Lists objects a page at a time.

API Priority and Fairness charges a list with no limit for every object of its kind, whatever it selects.
"""

from collections.abc import AsyncIterator

from msgspec import Struct
from tenacity import AsyncRetrying

from netready.kube import objects
from netready.kube.client import Api, Params
from netready.model import Json


async def pages(
    api: Api,
    path: str,
    params: Params,
    *,
    accept: str = "application/json",
    most: int | None = None,
    retry: AsyncRetrying | None = None,
) -> AsyncIterator[Json]:
    """Yields each page of a list, so that a long list never sits in memory whole.

    The `limit` in `params` is the size of a page. The list ends early after `most` objects. With `retry`,
    a page that fails is requested again.
    """
    get = retry.wraps(api.get) if retry else api.get
    query, listed = dict(params), 0
    while True:
        if most is not None:
            query["limit"] = min(int(params["limit"]), most - listed)
        page = objects.checked(await get(path, query, accept), objects.Page)
        listed += len(page.get("items") or ())
        yield page
        token = page["metadata"].get("continue")
        if not token or (most is not None and listed >= most):
            return
        # The token holds the list's version, and the API server refuses a request that gives both.
        query.pop("resourceVersion", None)
        query["continue"] = token


def live_pods_on(node_name: str) -> dict[str, str]:
    """Returns the list parameters for a node's pods, without the finished ones, which can be very many.

    resourceVersion=0 asks for the API server's cache, which indexes pods by node. A list from etcd would read
    every pod of the cluster. The cache may lag, so read a pod again before acting on it.
    """
    fields = f"spec.nodeName={node_name},status.phase!=Succeeded,status.phase!=Failed"
    return {"fieldSelector": fields, "resourceVersion": "0"}


async def small_pages(api: Api, path: str, params: Params, largest: int) -> AsyncIterator[Json]:
    """Yields pages of `largest` bytes at most, by lowering the `limit` where the objects are large."""
    query, limit = dict(params), int(params["limit"])
    while True:
        page = await api.page(path, query | {"limit": limit}, largest)
        if page is None:
            limit = max(1, limit // 4)
            continue
        if objects.checked(page, objects.Page).get("items"):
            limit = min(int(params["limit"]), limit + limit // 4 + 1)
        yield page
        if not (token := page["metadata"].get("continue")):
            return
        query["continue"] = token


async def labelled(api: Api, path: str, selector: str, shape: type[Struct], per_page: int) -> list[Json]:
    """Lists all objects that match a label selector.

    Choose `per_page` so that a page stays under 100 kB, for which API Priority and Fairness charges one seat.
    """
    listing = pages(api, path, {"labelSelector": selector, "limit": per_page})
    return [item async for page in listing for item in objects.items(page, shape)]
