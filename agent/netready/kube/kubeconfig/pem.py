"""Builds a TLS context from a kubeconfig's certificates and keys.

The loader in the `kubernetes` package is not used for this, because it copies inline keys to temporary files
that stay until the process exits, and for good if the process is killed.
"""

import base64
import contextlib
import os
import re
import ssl
import tempfile
from collections.abc import Iterator
from pathlib import Path

from netready.kube.credentials import trusting
from netready.util import yamlfile
from netready.util.errors import UserError

_MAX_BYTES = 4 * 1024 * 1024
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def content(key: str, path: str, data: str) -> bytes | None:
    """Returns PEM that a kubeconfig gives either as a file under `key`, or as base64 under `key`-data."""
    try:
        if data:
            return base64.b64decode("".join(data.split()), validate=True)
        return yamlfile.read(path, _MAX_BYTES) if path else None
    except ValueError:
        raise UserError(f"{key}-data is not base64") from None
    except UserError as error:
        raise UserError(f"{key} {error}") from error


def context(authority: bytes | None, verify: bool = True, client: bytes = b"") -> ssl.SSLContext:
    """Builds a TLS context that trusts `authority`, or the system's CAs if that is None.

    `client` holds a client certificate and its key.
    """
    # Only the certificates are passed on, because Python refuses a bundle that has non-ASCII comments.
    certificates = b"\n".join(_CERTIFICATE.findall(authority or b"")).decode()
    try:
        if authority is not None and not certificates:
            raise ssl.SSLError
        tls = trusting(cadata=certificates or None)
    except ssl.SSLError:
        raise UserError("the certificate authority is not valid PEM") from None
    if not verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if client:
        try:
            with _as_file(client) as path:
                # The empty password stops OpenSSL from prompting. kubectl refuses encrypted keys too.
                tls.load_cert_chain(path, password="")
        except ssl.SSLError:
            cause = "is not valid PEM, or is encrypted, or they do not belong together"
            raise UserError(f"the client certificate or its key {cause}") from None
    return tls


@contextlib.contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """Gives `data` a path for the length of the block, because Python loads a key only from a file.

    On Linux the file is in memory, since the agent's pod has no writable temporary folder.
    """
    if hasattr(os, "memfd_create"):
        with open(os.memfd_create("key"), "wb", buffering=0) as file:
            file.write(data)
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "key").write_bytes(data)
            yield os.path.join(folder, "key")
