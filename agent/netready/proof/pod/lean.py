"""Two ways around modules that the canary and the trial pod would load, on every node, and not use."""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def without_typing_extensions() -> Iterator[None]:
    """For importing msgspec, which takes them if they are installed. With `inspect` they cost 1.2 MiB."""
    if "typing_extensions" in sys.modules:
        yield
        return
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["typing_extensions"]


def encoded(host: str) -> bytes:
    """Given a str, getaddrinfo loads the IDNA codec and Unicode's tables, for 0.4 MiB."""
    return host.encode("ascii" if host.isascii() else "idna")
