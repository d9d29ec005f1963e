"""Stand-ins for a CNI's daemons, listening in a node's namespace."""

import contextlib
import functools
import os
import socket
import ssl
import tempfile
import threading
from dataclasses import dataclass

from lab.process import run
from netready.host.linux.procfs import O_PATH


@dataclass(frozen=True)
class Http:
    """Answers at `path`, if one is given, and says 404 anywhere else."""

    body: str = "ok"
    status: int = 200
    path: str | None = None
    tls: bool = False

    def give(self, connection):
        with _self_signed().wrap_socket(connection, server_side=True) if self.tls else connection as stream:
            if request := stream.recv(4096):
                found = self.path is None or request.startswith(f"GET {self.path} ".encode())
                status, body = (self.status, self.body.encode()) if found else (404, b"")
                stream.sendall(b"HTTP/1.0 %d -\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))


class Grpc:
    """Replies to HTTP/2's greeting with an empty SETTINGS frame."""

    def give(self, connection):
        if connection.recv(4096).startswith(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4"):
            connection.sendall(b"\0\0\0\4\0\0\0\0\0")


class Frozen:
    """Takes connections, as the kernel does for a stopped process, and says nothing."""

    def give(self, connection):
        while connection.recv(4096):
            pass


GRPC, FROZEN, NOT_FOUND = Grpc(), Frozen(), Http("", 404)


class Daemons:
    """Each listens on a socket path or a port, and gives every request the same answer."""

    def __init__(self, node):
        self._node = node
        self._running = {}

    def start(self, address, answer="ok"):
        """A string is the body of an HTTP answer."""
        self.kill(address)
        answer = Http(answer) if isinstance(answer, str) else answer
        listener = self._node.namespace.call(lambda: self._listen(address))
        thread = threading.Thread(target=_serve, args=(listener, answer), daemon=True)
        thread.start()
        self._running[address] = (listener, thread)

    def kill(self, address):
        """As in a crash, a socket's file stays behind."""
        if address in self._running:
            listener, thread = self._running.pop(address)
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
            listener.close()

    def close(self):
        for address in list(self._running):
            self.kill(address)

    def _listen(self, address):
        if isinstance(address, int):
            return socket.create_server(("::", address), family=socket.AF_INET6, dualstack_ipv6=True)
        path = self._node.path(address)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        # Bound by another path than the host's, as from a container. That keeps it short, too.
        directory = os.open(path.parent, O_PATH)
        try:
            return socket.create_server(f"/proc/self/fd/{directory}/{path.name}", family=socket.AF_UNIX)
        finally:
            os.close(directory)


def _serve(listener, answer):
    while True:
        try:
            connection, _ = listener.accept()
        except OSError:
            return
        with connection, contextlib.suppress(OSError):
            connection.settimeout(30)
            answer.give(connection)


@functools.cache
def _self_signed():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as directory:
        key, certificate = f"{directory}/key", f"{directory}/certificate"
        run(
            *(
                "openssl",
                "req",
                "-x509",
                "-nodes",
                "-subj",
                "/CN=localhost",
                "-keyout",
                key,
                "-out",
                certificate,
            ),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
        )
        context.load_cert_chain(certificate, key)
    return context
