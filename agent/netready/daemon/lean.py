"""Keeps libraries from taking memory for what the agent does not use. Each MiB is paid on every node."""

import asyncio.sslproto
import ctypes
import importlib
import mimetypes
import os

_WHILE_IMPORTING = {
    # aiohttp would read the system's CA bundle, twice, for 2.7 MiB. We always give it a TLS context.
    "SSL_CERT_FILE": os.devnull,
    # Its C++ build of one small list type would load libstdc++, for 1.1 MiB.
    "FROZENLIST_NO_EXTENSIONS": "1",
}


def import_aiohttp() -> None:
    """Call it before anything else imports aiohttp."""
    # It would read the system's table of file types, though we serve no files.
    mimetypes.knownfiles.clear()
    before = {name: os.environ[name] for name in _WHILE_IMPORTING if name in os.environ}
    os.environ.update(_WHILE_IMPORTING)
    try:
        importlib.import_module("aiohttp")
    finally:
        for name in _WHILE_IMPORTING:
            del os.environ[name]
        os.environ.update(before)


def shrink_tls_buffers() -> None:
    """asyncio gives each connection 256 KiB to read into. A TLS record has at most 16."""
    asyncio.sslproto.SSLProtocol.max_size = 32 * 1024


def return_free_memory() -> None:
    """glibc keeps the pages that a burst of work has freed. musl has no such call, and needs none."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
