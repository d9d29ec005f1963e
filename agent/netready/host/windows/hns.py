"""Asks the Host Networking Service for its networks, through the HostComputeNetwork API."""

import asyncio
import ctypes
import threading
from concurrent.futures import Future
from ctypes import byref, c_void_p
from functools import cache
from typing import Any
from uuid import UUID

import msgspec

from netready.host.facts import TIMED_OUT, HnsNetworks

_QUERY = '{"SchemaVersion":{"Major":2,"Minor":0}}'
_NETWORK_NOT_FOUND = 0x803B0001
# Only HNS networks of these types carry pod traffic between nodes. Docker and Hyper-V make and remove
# networks of other types, such as NAT, for purposes of their own.
_FOR_PODS = ("l2bridge", "l2tunnel", "overlay", "transparent")


class _HnsNetwork(msgspec.Struct, rename="pascal"):
    name: str = ""
    # HNS leaves the type out for a NAT network (microsoft/hcsshim: hcn/hcnnetwork.go).
    type: str = "NAT"


class _HnsError(Exception):
    def __init__(self, result: int) -> None:
        self.code = result & 0xFFFFFFFF
        super().__init__(f"error 0x{self.code:08x}")


class Hns:
    def __init__(self) -> None:
        self._call: asyncio.Future[HnsNetworks] | None = None

    async def networks(self, seconds: float) -> HnsNetworks:
        # A call to HNS cannot be cancelled. If the last call still hangs, it is awaited again, so that
        # threads do not pile up. It runs in a daemon thread, which does not hold up the agent's exit.
        if self._call is None or self._call.done():
            in_thread = Future[HnsNetworks]()
            self._call = asyncio.wrap_future(in_thread)
            threading.Thread(target=_answer, args=(in_thread,), name="hns", daemon=True).start()
        done, _ = await asyncio.wait([self._call], timeout=seconds)
        return done.pop().result() if done else HnsNetworks(TIMED_OUT)


def _answer(call: Future[HnsNetworks]) -> None:
    try:
        call.set_result(HnsNetworks(names=_names()))
    except FileNotFoundError:
        call.set_result(HnsNetworks("computenetwork.dll is not installed"))
    except _HnsError as error:
        call.set_result(HnsNetworks(str(error)))
    except Exception as error:
        call.set_exception(error)


@cache
def _library(name: str) -> ctypes.WinDLL:
    return ctypes.WinDLL(name)


def _names() -> tuple[str, ...]:
    api, names = _library("computenetwork"), []
    for identity in (
        msgspec.json.decode(_text_from(api.HcnEnumerateNetworks, _QUERY), type=list[str] | None) or ()
    ):
        try:
            network = _network(api, UUID(identity))
        except _HnsError as error:
            # A network that was deleted after HNS listed it is skipped.
            if error.code != _NETWORK_NOT_FOUND:
                raise
            continue
        if network.type.lower() in _FOR_PODS:
            names.append(network.name)
    return tuple(sorted(names))


def _network(api: ctypes.WinDLL, identity: UUID) -> _HnsNetwork:
    handle = _output_of(api.HcnOpenNetwork, identity.bytes_le)
    try:
        return msgspec.json.decode(
            _text_from(api.HcnQueryNetworkProperties, handle, _QUERY), type=_HnsNetwork
        )
    finally:
        api.HcnCloseNetwork(handle)


def _output_of(function: Any, *arguments: object) -> c_void_p:
    """Calls an Hcn* function, whose last two arguments receive its output and a record of any error."""
    output, record = c_void_p(), c_void_p()
    result = function(*arguments, byref(output), byref(record))
    _library("ole32").CoTaskMemFree(record)
    if result < 0:
        raise _HnsError(result)
    return output


def _text_from(function: Any, *arguments: object) -> str:
    output = _output_of(function, *arguments)
    try:
        return ctypes.wstring_at(output) if output else "null"
    finally:
        _library("ole32").CoTaskMemFree(output)
