"""Asks the agent that runs on this machine."""

import contextlib
import http.client
import json
from typing import Any

import msgspec

from netready.host import codec, reads
from netready.host.reads import Key

_LARGEST = 16 * 1024 * 1024
# What an answer that is not the agent's raises, when it is read as the agent's.
NOT_AN_AGENT = (http.client.HTTPException, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def fetch(host: str, port: int, route: str) -> Any:
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=5)) as connection:
        connection.request("GET", route)
        return json.loads(connection.getresponse().read(_LARGEST))


def seen_by_pods(address: tuple[str, int], node_name: str) -> dict[Key, object]:
    """What its canary and its trials have seen. Empty if no agent for that Node answers."""
    with contextlib.suppress(OSError, msgspec.ValidationError, *NOT_AN_AGENT):
        proof = fetch(*address, "/proof")
        keys = [read.key() for read in reads.FROM_PODS if read.name in proof["reads"]]
        if proof["node"] == node_name:
            return {key: codec.decode(key, proof["reads"][key[0]]) for key in keys}
    return {}
