"""Lists objects a page at a time.

API Priority and Fairness charges a list with no limit for every object of its kind, whatever it selects.
"""

import base64
import json

from msgspec import Struct

from netready.kube import objects
from netready.kube.client import Api, Params
from netready.kube.errors import ApiError
from netready.model import Json


async def labelled(api: Api, path: str, selector: str, shape: type[Struct], per_page: int) -> list[Json]:
    """All that match. Unless objects are large, a `per_page` that fits in 100 kB takes one seat."""
    found: list[Json] = []
    params: Params = {"labelSelector": selector, "limit": per_page}
    while True:
        page = await api.get(path, params)
        found += objects.items(page, shape)
        if not (token := page["metadata"].get("continue")):
            return found
        params = {**params, "continue": token}


async def page_from(api: Api, path: str, name: str, params: Params) -> Json | None:
    """The page that begins at this name, in byte order. None if the server will not give it.

    The API has no "start at" but its continue token. This makes one, of the form that the server hands out
    when a listing has expired.
    """
    token = json.dumps({"v": "meta.k8s.io/v1", "rv": -1, "start": name})
    encoded = base64.urlsafe_b64encode(token.encode()).rstrip(b"=").decode()
    try:
        return await api.get(path, {**params, "continue": encoded})
    except ApiError as error:
        if error.status not in (400, 410, 422):
            raise
        return None
