"""Turns the answer to a read into JSON and back, for snapshots and for a plugin's process."""

from typing import Any

import msgspec

from netready.host.facts import Failure
from netready.host.view import Key, read_of
from netready.model import Json


def encode(value: object) -> Json:
    return {"failure" if isinstance(value, Failure) else "value": msgspec.to_builtins(value)}


def decode(key: Key, encoded: Json) -> object:
    if "failure" in encoded:
        return msgspec.convert(encoded["failure"], Failure)
    return msgspec.convert(encoded["value"], read_of(key).answer_type)


def as_key(parts: list[Any]) -> Key:
    return tuple(as_key(part) if isinstance(part, list) else part for part in parts)
