"""A proxy in front of the real API server, for the faults that the real one cannot be made to give."""

import contextlib
import http.client
import json
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from lab import sandbox
from lab.controlplane import url

_EXPIRED = {
    "type": "ERROR",
    "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410},
}


@dataclass
class Fault:
    """Applies to the next `times` requests whose "METHOD /path?query body" matches `pattern`."""

    pattern: str
    times: float
    act: Callable
    hits: list[float] = field(default_factory=list)


class Proxy:
    def __init__(self, control_plane):
        sandbox.require()
        self.control_plane = control_plane
        self.requests = []  # (monotonic time, text)
        self.withholding = False
        self.oldest_version = 0
        self.watches = set()
        self.detained = []
        self._faults = []
        self._lock = threading.Lock()
        self._server = _Server(self)
        self.port = self._server.server_address[1]
        self.url = url(control_plane.addresses[4], self.port)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def refuse(self, pattern, status, times=1, headers=None):
        """Answer with an error, without troubling the API server."""
        body = json.dumps(
            {"kind": "Status", "status": "Failure", "code": status, "message": "injected"}
        ).encode()
        return self._add(pattern, times, lambda exchange: exchange.reply(status, body, headers or {}))

    def drop(self, pattern, times=1, deliver=False):
        """Close the connection unanswered. With `deliver`, the request takes effect all the same."""
        return self._add(pattern, times, lambda exchange: exchange.hang_up(deliver))

    def answer(self, pattern, body, times=1):
        """Answer 200 with this JSON, without troubling the API server."""
        line = json.dumps(body).encode() + b"\n"
        return self._add(pattern, times, lambda exchange: exchange.reply(200, line, {}))

    def detain(self, pattern, times=1):
        """Close the connection unanswered, and keep the request for `deliver_detained`."""

        def keep(exchange):
            self.detained.append(exchange)
            exchange.hang_up(deliver=False)

        return self._add(pattern, times, keep)

    def deliver_detained(self):
        while self.detained:
            self.detained.pop(0).hang_up(deliver=True)

    def disarm(self):
        with self._lock:
            self._faults = []

    def precede(self, pattern, rival, times=1):
        """Call `rival()` after the client has decided on a request, and before the API server sees it."""

        def race(exchange):
            rival()
            exchange.forward()

        return self._add(pattern, times, race)

    def withhold_watch_events(self):
        self.withholding = True

    def compact(self, version):
        """End every watch with a 410 in its stream, as will any that resumes from before `version`."""
        self.oldest_version = int(version)
        self.end_watches(_EXPIRED)
        self.withholding = False

    def end_watches(self, last_event=None):
        for exchange in list(self.watches):
            exchange.end_watch(last_event)

    def times_of(self, pattern):
        return [moment for moment, text in self.requests if re.search(pattern, text)]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.end_watches()

    def handle(self, exchange, text):
        with self._lock:
            self.requests.append((now := time.monotonic(), text))
            armed = (fault for fault in self._faults if len(fault.hits) < fault.times)
            fault = next((fault for fault in armed if re.search(fault.pattern, text)), None)
            if fault:
                fault.hits.append(now)
        if fault:
            fault.act(exchange)
        else:
            exchange.forward()

    def _add(self, pattern, times, act):
        self._faults.append(Fault(pattern, times, act))
        return self._faults[-1]


class _Server(ThreadingHTTPServer):
    def __init__(self, proxy):
        super().__init__((str(proxy.control_plane.addresses[4]), 0), _Exchange)
        self.proxy = proxy
        self.upstream_tls = ssl.create_default_context(cafile=proxy.control_plane.ca_file)
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(proxy.control_plane.ca_file, proxy.control_plane.key_file)
        self.socket = serving.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def server_bind(self):
        # The base class would look up a host name, and the sandbox has no DNS.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Broken connections are what this proxy is for.
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def log_message(self, *_arguments):
        pass

    def do_GET(self):
        self._body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.proxy.handle(self, f"{self.command} {self.path} {self._body.decode()}")

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def reply(self, status, body, headers):
        self._start_reply(status, {"Content-Length": len(body), **headers})
        self.wfile.write(body)

    def hang_up(self, deliver):
        if deliver:
            with self._upstream() as response:
                response.read()
        self.close_connection = True

    def forward(self):
        query = parse_qs(urlsplit(self.path).query)
        with self._upstream() as response:
            if "watch" in query and response.status == 200:
                self._relay_watch(response, int(query.get("resourceVersion", [0])[0]))
            else:
                self.reply(
                    response.status, response.read(), {"Content-Type": response.getheader("Content-Type")}
                )

    def end_watch(self, last_event):
        self._last_event = last_event
        with contextlib.suppress(OSError):
            # Bypass TLS, which is busy in the relaying thread.
            socket.socket.shutdown(self._upstream_socket, socket.SHUT_RDWR)

    @contextlib.contextmanager
    def _upstream(self):
        target = self.server.proxy.control_plane
        connection = http.client.HTTPSConnection(
            str(target.addresses[4]), target.port, context=self.server.upstream_tls
        )
        headers = {name: value for name, value in self.headers.items() if name.lower() != "accept-encoding"}
        with contextlib.closing(connection):
            connection.request(self.command, self.path, self._body or None, headers)
            self._upstream_socket = connection.sock
            yield connection.getresponse()

    def _relay_watch(self, response, since):
        proxy = self.server.proxy
        self._start_reply(200, {"Transfer-Encoding": "chunked"})
        self._last_event = None
        proxy.watches.add(self)
        try:
            if 0 < since < proxy.oldest_version:
                self._last_event = _EXPIRED
            else:
                self._relay_events(response)
        finally:
            proxy.watches.discard(self)
        if self._last_event:
            self._write_chunk(json.dumps(self._last_event).encode() + b"\n")
        self._write_chunk(b"")

    def _relay_events(self, response):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for line in response:
                if not self.server.proxy.withholding:
                    self._write_chunk(line)

    def _start_reply(self, status, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _write_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
