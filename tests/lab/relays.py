"""What can stand between a laptop and the API server: proxies, and a front with a certificate of its own.

Whatever address a client asks for, each relays only to the lab's API server.
"""

import base64
import contextlib
import selectors
import socket
import socketserver
import ssl
import threading

from lab import sandbox
from lab.process import run


def certificate(directory, name, subject, issuer=None, extensions=()):
    """Makes NAME.crt and NAME.key. `issuer` is another such pair."""
    files = directory / f"{name}.crt", directory / f"{name}.key"
    signed = ["-CA", issuer[0], "-CAkey", issuer[1]] if issuer else []
    run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"),
        *("-subj", subject, "-out", files[0], "-keyout", files[1], *signed),
        *(word for one in extensions for word in ("-addext", one)),
    )
    return files


class Relay(socketserver.ThreadingTCPServer):
    """`kind` is "connect", "socks5" or "front". `asked` gets a host and a login for each connection."""

    daemon_threads = True

    def __init__(self, control_plane, kind, pair=None, login=None):
        sandbox.require()
        self.asked = []
        self._upstream = (str(control_plane.addresses[4]), control_plane.port)
        self._ca_file = control_plane.ca_file
        self._greet = {"connect": self._connect, "socks5": self._socks5, "front": self._front}[kind]
        self._login = login
        self._tls = pair and ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        if pair:
            self._tls.load_cert_chain(*pair)
        super().__init__((self._upstream[0], 0), None)
        self.port = self.server_address[1]
        self.address = f"{self._upstream[0]}:{self.port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _address):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if self._tls:
                client = stack.enter_context(self._tls.wrap_socket(client, server_side=True))
            if server := self._greet(client):
                _shuttle(client, stack.enter_context(server))

    def _front(self, _client):
        self.asked.append(("front", None))
        tls = ssl.create_default_context(cafile=self._ca_file)
        return tls.wrap_socket(socket.create_connection(self._upstream), server_hostname=self._upstream[0])

    def _connect(self, client):
        request = b""
        while not request.endswith(b"\r\n\r\n"):
            request += _exactly(client, 1)
        first, *lines = request.decode().split("\r\n")
        given = [line.split()[-1] for line in lines if line.lower().startswith("proxy-authorization:")]
        login = base64.b64decode(given[0]).decode() if given else None
        if login != self._login:
            return client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        self.asked.append((first.split()[1].rpartition(":")[0], login))
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return socket.create_connection(self._upstream)

    def _socks5(self, client):
        def counted():
            return _exactly(client, _exactly(client, 1)[0])

        _exactly(client, 1)
        counted()
        client.sendall(b"\5\2" if self._login else b"\5\0")
        if self._login:
            _exactly(client, 1)
            if f"{counted().decode()}:{counted().decode()}" != self._login:
                return client.sendall(b"\1\1")
            client.sendall(b"\1\0")
        by_name = _exactly(client, 4)[3] == 3
        self.asked.append(
            (counted().decode() if by_name else socket.inet_ntoa(_exactly(client, 4)), self._login)
        )
        _exactly(client, 2)
        client.sendall(b"\5\0\0\1" + bytes(6))
        return socket.create_connection(self._upstream)


def _exactly(connection, count):
    data = b""
    while len(data) < count:
        if not (more := connection.recv(count - len(data))):
            raise ConnectionResetError
        data += more
    return data


def _shuttle(one, other):
    with selectors.DefaultSelector() as selector:
        selector.register(one, selectors.EVENT_READ, other)
        selector.register(other, selectors.EVENT_READ, one)
        while True:
            for key, _ in selector.select():
                # What woke us may be part of TLS itself, with nothing to read.
                key.fileobj.setblocking(False)
                with contextlib.suppress(ssl.SSLWantReadError):
                    if not (data := key.fileobj.recv(65536)):
                        return
                    key.data.setblocking(True)
                    key.data.sendall(data)
