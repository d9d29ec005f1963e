"""What the kubelet tells every pod about its cluster."""

import os


def kubernetes_service() -> tuple[str, int] | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "")
    return (host, int(port)) if host and port.isdecimal() and int(port) <= 65535 else None
