"""What the kubelet tells every pod about its cluster."""

import contextlib
import os


def kubernetes_service() -> tuple[str, int] | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "")
    return (host, int(port)) if host and port.isdecimal() and int(port) <= 65535 else None


def has_nameserver() -> bool:
    with contextlib.suppress(OSError), open("/etc/resolv.conf", errors="replace") as file:
        return any(words[:1] == ["nameserver"] and len(words) > 1 for words in map(str.split, file))
    return False
