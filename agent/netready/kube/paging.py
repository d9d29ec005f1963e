"""Lists objects from a given name on."""

import base64
import json

from netready.kube.client import Api, Params
from netready.kube.errors import ApiError
from netready.model import Json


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
