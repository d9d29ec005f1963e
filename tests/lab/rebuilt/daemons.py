"""Stand-ins for a CNI's daemons, listening in a node's namespace."""

import contextlib
import os
import socket
import threading


class Daemons:
    """Each listens on a socket path or a port, and gives every request the same answer."""

    def __init__(self, node):
        self._node = node
        self._running = {}

    def start(self, address, body="ok"):
        self.kill(address)
        listener = self._node.namespace.call(lambda: self._listen(address))
        thread = threading.Thread(target=_serve, args=(listener, body.encode()), daemon=True)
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
        directory = os.open(path.parent, os.O_PATH)
        try:
            return socket.create_server(f"/proc/self/fd/{directory}/{path.name}", family=socket.AF_UNIX)
        finally:
            os.close(directory)


def _serve(listener, body):
    while True:
        try:
            connection, _ = listener.accept()
        except OSError:
            return
        with connection, contextlib.suppress(OSError):
            connection.settimeout(30)
            if connection.recv(4096):
                connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
