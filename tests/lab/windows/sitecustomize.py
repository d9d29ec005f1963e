"""A stand-in for computenetwork.dll, which Wine lacks. It answers as C:\\hns.json says.

Its functions are called through C function pointers, so the agent's own handling of arguments and buffers is
what runs. Their signatures and answers follow microsoft/hcsshim, in hcn/hcn.go and hcn/hcnnetwork.go.
"""

import ctypes
import json
import time
from ctypes import POINTER, WINFUNCTYPE, c_int32, c_size_t, c_void_p, c_wchar_p
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID

_STATE = Path("C:/hns.json")
_NOT_FOUND, _INVALID_ARGUMENT = 0x803B0001, 0x80070057
_OUT = POINTER(c_void_p)
_load = ctypes.WinDLL
_open = {}


def _state():
    return json.loads(_STATE.read_text())


def _identity(network):
    return UUID(bytes=network["Name"].encode().ljust(16, b"."))


def _answer(query, output, value):
    if json.loads(query)["SchemaVersion"]["Major"] != 2:
        return _INVALID_ARGUMENT
    data = (json.dumps(value) + "\0").encode("utf-16-le")
    allocate = _load("ole32").CoTaskMemAlloc
    allocate.restype, allocate.argtypes = c_void_p, [c_size_t]
    output[0] = ctypes.memmove(allocate(len(data)), data, len(data))
    return 0


@WINFUNCTYPE(c_int32, c_wchar_p, _OUT, _OUT)
def _enumerate(query, output, _):
    while (state := _state()).get("hangs"):
        time.sleep(0.1)
    return state.get("error") or _answer(query, output, [str(_identity(one)) for one in state["networks"]])


@WINFUNCTYPE(c_int32, c_void_p, _OUT, _OUT)
def _open_network(guid, output, _):
    wanted = UUID(bytes_le=ctypes.string_at(guid, 16))
    for network in _state()["networks"]:
        if _identity(network) == wanted and not network.get("vanishes"):
            # A handle that is cut to 32 bits on its way back would not be found.
            output[0] = handle = 2**40 + len(_open)
            _open[handle] = network
            return 0
    return _NOT_FOUND


@WINFUNCTYPE(c_int32, c_void_p, c_wchar_p, _OUT, _OUT)
def _query(handle, query, output, _):
    return _answer(query, output, _open[handle])


@WINFUNCTYPE(c_int32, c_void_p)
def _close(handle):
    del _open[handle]
    return 0


def _library(name, *arguments, **options):
    if name != "computenetwork" or not _STATE.exists():
        return _load(name, *arguments, **options)
    return SimpleNamespace(
        HcnEnumerateNetworks=_enumerate,
        HcnOpenNetwork=_open_network,
        HcnQueryNetworkProperties=_query,
        HcnCloseNetwork=_close,
    )


ctypes.WinDLL = _library
