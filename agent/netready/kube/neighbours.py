"""Reads the real Linux Nodes that follow a name, as cheaply as the Nodes in between allow."""

from netready.kube import shapes
from netready.kube.client import NODES, Api
from netready.kube.nodes import VIRTUAL_LABELS
from netready.kube.paging import page_from
from netready.model import Json

SAMPLE_SIZE = 8
_LEFT_OUT = {"kubernetes.io/os": ("windows",), **VIRTUAL_LABELS}
_REAL_LINUX = ",".join(f"{key} notin ({','.join(values)})" for key, values in _LEFT_OUT.items())
# Cheapest first. API Priority and Fairness charges a page with a selector as a read of half of all Nodes,
# so that is only for getting past a long run of Windows or virtual ones.
_QUERIES = ((SAMPLE_SIZE, ""), (3 * SAMPLE_SIZE, ""), (SAMPLE_SIZE, _REAL_LINUX))


class Neighbours:
    def __init__(self, api: Api) -> None:
        self._api = api
        # The first of the queries that was enough the last time.
        self._query = 0

    async def following(self, name: str) -> list[Json]:
        """The Nodes next in name order, wrapping round, so that each Node is in equally many samples."""
        while True:
            query = self._query
            limit, selector = _QUERIES[query]
            nodes = await self._read(name, limit, selector)
            real = [node for node in nodes if _is_real_linux(node)]
            if selector or len(real) >= SAMPLE_SIZE or len(nodes) < limit:
                return real[:SAMPLE_SIZE]
            self._query = query + 1

    def retry_without_selector(self) -> None:
        """For the next read, as the Nodes that called for it may have gone."""
        self._query = min(self._query, len(_QUERIES) - 2)

    async def _read(self, name: str, limit: int, selector: str) -> list[Json]:
        params = {"labelSelector": selector} if selector else {}
        page = await page_from(self._api, NODES, name + "\0", {"limit": limit, **params})
        nodes = shapes.items(page, shapes.Node) if page else []
        if len(nodes) < limit:
            page = await self._api.get(NODES, {"limit": limit - len(nodes), **params})
            nodes += shapes.items(page, shapes.Node)
        return nodes


def _is_real_linux(node: Json) -> bool:
    labels = node["metadata"].get("labels") or {}
    return not any(labels.get(key) in values for key, values in _LEFT_OUT.items())
