"""Turns the answer to a read into JSON and back, for snapshots and for a plugin's process."""

import typing
from functools import cache
from typing import Any

import msgspec

from netready.host.facts import Failure
from netready.host.view import AgentHost
from netready.model import Json

# Supplied to a memo, where the rest are read from the host.
GIVEN = ("node", "peers", "cluster", "confined", "published", "remembered")


def encode(value: object) -> Json:
    return {"failure" if isinstance(value, Failure) else "value": msgspec.to_builtins(value)}


def decode(read: str, encoded: Json) -> object:
    if "failure" in encoded:
        return msgspec.convert(encoded["failure"], Failure)
    return msgspec.convert(encoded["value"], _answer_type(read))


@cache
def _answer_type(read: str) -> Any:
    method = getattr(AgentHost, read)
    return typing.get_type_hints(method)["return"]


def as_key(parts: list[Any]) -> tuple[Any, ...]:
    return tuple(as_key(part) if isinstance(part, list) else part for part in parts)
