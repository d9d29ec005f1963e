"""Loads the CA and the bearer token with which a probe asks a daemon.

The token is used only in a request's header. It is never cached, so no snapshot or error can reveal it.
"""

import re
import ssl
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

from netready.host.cache import Topics
from netready.host.facts import CREDENTIALS_UNUSABLE, CredentialFiles, Unreadable

# A token must be a single word. That keeps a private key or a kubeconfig from being sent by mistake.
_TOKEN = re.compile(r"[!-~]{1,8000}")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----", re.ASCII)


class TextReader(Protocol):
    def text(self, path: str, topics: Topics) -> str | None: ...


@dataclass(frozen=True)
class Loaded:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # Without an SSL context here, a request trusts the system's certificate authorities.
    trust: ssl.SSLContext | None = None
    server_name: str | None = None


NOTHING = Loaded()


@cache
def system_trust() -> ssl.SSLContext:
    """Returns a TLS context that trusts the system's CAs. They are slow to parse, so it is made once."""
    return ssl.create_default_context()


def load(files: TextReader, credentials: CredentialFiles, topics: Topics) -> Loaded:
    """Reads the CA and the token for one request. Neither is cached, because both get rotated."""
    ca_file, token_file, server_name = credentials
    return Loaded(
        {"authorization": f"Bearer {_token(files, token_file, topics)}"} if token_file else {},
        _trust(files, ca_file, topics) if ca_file else None,
        server_name or None,
    )


def _text(files: TextReader, path: str, topics: Topics) -> str:
    text = files.text(path, topics)
    if text is None:
        raise Unreadable(CREDENTIALS_UNUSABLE, f"there is no file {path}")
    return text.removeprefix("\ufeff").strip()


def _token(files: TextReader, path: str, topics: Topics) -> str:
    token = _text(files, path, topics)
    if not _TOKEN.fullmatch(token):
        raise Unreadable(CREDENTIALS_UNUSABLE, f"{path} must hold a token and nothing else")
    return token


def _trust(files: TextReader, path: str, topics: Topics) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # The file may hold an intermediate CA, or the server's own certificate, as Go's clients allow.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(cadata="\n".join(_CERTIFICATE.findall(_text(files, path, topics))))
    except (ssl.SSLError, ValueError):
        raise Unreadable(CREDENTIALS_UNUSABLE, f"{path} holds no certificate in PEM form") from None
    return context
