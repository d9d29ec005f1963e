"""A described daemon answers as real HTTP, TLS and gRPC servers do."""

import asyncio
import http.server
import socket
import ssl
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from integration.test_host_contract import layers_of
from lab.netns import Namespace
from lab.process import Process, run
from lab.waiting import wait_for
from netready.host.facts import NO_CREDENTIALS, TIMED_OUT, CredentialFiles, Unreadable
from netready.host.linux.files import LinuxFiles
from netready.host.linux.source import LinuxSource
from netready.replay.cases import build

DESCRIBED = """
files: {/server.crt: ours, /other.crt: another, /empty: "", /token: "s3cr3t\\n", /stale: old, /words: a b}
daemons:
  127.0.0.1:8000: {http: {/ready: {text: fine}, /busy: 503}}
  127.0.0.1:8443: {http: {/ready: {text: fine}}, tls: /server.crt, serverName: acme.test, token: s3cr3t}
  127.0.0.1:7000: {grpc: {"": SERVING, switch: NOT_SERVING}}
  127.0.0.1:7001: {grpc: {private: SERVING}, tls: /server.crt, serverName: acme.test, token: s3cr3t}
  127.0.0.1:7002: {grpc: {}}
  /grpc.sock: {grpc: {"": SERVING}}
  /frozen.sock: {state: frozen}
  /stopped.sock: {state: stopped}
"""
TRUSTING = CredentialFiles("/server.crt", "/token", "acme.test")
PATIENT = 30


def connect(path="", port=0, grpc=False, seconds=PATIENT):
    return ("connect", path, "127.0.0.1" * bool(port), port, seconds, None, grpc)


def get(url, named=NO_CREDENTIALS, insecure=False, path="", seconds=PATIENT):
    return ("http", url, path, (), insecure, seconds, None, named)


def health(port, service="", named=NO_CREDENTIALS, path=""):
    return ("grpc_health", path, "127.0.0.1", port, service, any(named), False, PATIENT, None, named)


SECURE = "https://127.0.0.1:8443/ready"
# With an error, a status and a body, or the reason why nothing could be read.
CONTRACT = [
    (connect(port=8000), (0, "")),
    (connect(port=8001), "connection refused"),
    (connect(port=7000, grpc=True), (0, "")),
    (connect("/frozen.sock"), (0, "")),
    (connect("/frozen.sock", grpc=True, seconds=0.1), TIMED_OUT),
    (connect("/stopped.sock"), "connection refused"),
    (connect("/token"), "connection refused"),
    (connect("/none.sock"), "no such socket"),
    (get("http://127.0.0.1:8000/ready"), (200, "fine")),
    (get("http://127.0.0.1:8000/ready?verbose"), (200, "fine")),
    (get("http://127.0.0.1:8000/busy"), (503, "")),
    (get("http://127.0.0.1:8000/other"), (404, "")),
    (get("http://127.0.0.1:8001/"), "connection refused"),
    (get("http://localhost/", path="/frozen.sock", seconds=0.1), TIMED_OUT),
    (get("https://127.0.0.1:8000/ready", insecure=True), "ReadFailed"),
    (get(SECURE), "ReadFailed"),
    (get(SECURE, insecure=True), (401, "")),
    (get(SECURE, TRUSTING), (200, "fine")),
    (get(SECURE, TRUSTING._replace(token_file="/stale")), (401, "")),
    (get(SECURE, TRUSTING._replace(token_file="/words")), "CredentialsUnusable"),
    (get(SECURE, TRUSTING._replace(token_file="/none")), "CredentialsUnusable"),
    (get(SECURE, TRUSTING._replace(ca_file="/empty")), "CredentialsUnusable"),
    (get(SECURE, TRUSTING._replace(ca_file="/other.crt")), "ReadFailed"),
    (get(SECURE, TRUSTING._replace(server_name="")), "ReadFailed"),
    (health(0, path="/grpc.sock"), (200, "SERVING")),
    (health(7000, "switch"), (503, "NOT_SERVING")),
    (health(7000, "unlisted"), (503, "NOT_FOUND")),
    (health(7002), (503, "UNIMPLEMENTED")),
    (health(7003), "connection refused"),
    (health(7001, "private", TRUSTING), (200, "SERVING")),
    (health(7001, "private", TRUSTING._replace(token_file="/stale")), (503, "UNAUTHENTICATED")),
    (health(7001, "private", TRUSTING._replace(ca_file="/other.crt")), "ReadFailed"),
]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status = {"/ready": 200, "/busy": 503}.get(self.path.partition("?")[0], 404)
        if self.server.server_port == 8443 and self.headers["Authorization"] != "Bearer s3cr3t":
            status = 401
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"fine" * (status == 200))

    def log_message(self, *_):
        pass


def serve(root, stack):
    for port in (8000, 8443):
        server = stack.enter_context(http.server.HTTPServer(("127.0.0.1", port), Handler))
        if port == 8443:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(root / "server.crt", root / "server.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        stack.callback(server.shutdown)
    for name in ("stopped", "frozen"):
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(root / f"{name}.sock"))
    listener.listen()
    command = [sys.executable, Path(__file__).with_name("grpc_daemon.py"), root]
    stack.callback(Process(command, root / "log", cwd=root).stop)


async def answers(source, keys):
    found = []
    for key in keys:
        try:
            reply = await source.fetch(key, set())
            found.append((key, reply.error or (reply.status, reply.body)))
        except Unreadable as error:
            found.append((key, error.reason))
    return found


@pytest.fixture
def real(tmp_path_factory):
    root = tmp_path_factory.mktemp("d")
    texts = {"empty": "", "token": "s3cr3t\n", "stale": "old", "words": "a b"}
    for name, text in (texts | {"expected": "s3cr3t", "status": "NOT_SERVING"}).items():
        (root / name).write_text(text)
    for name in ("server", "other"):
        words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=acme"
        files = f"-addext subjectAltName=DNS:acme.test -keyout {name}.key -out {name}.crt"
        run(*words.split(), *files.split(), cwd=root)
    with ExitStack() as stack:
        stack.callback((namespace := Namespace()).close)
        namespace.ip("link set lo up")
        namespace.call(lambda: serve(root, stack))

        def ask(keys):
            return namespace.call(
                lambda: asyncio.run(answers(LinuxSource(LinuxFiles(str(root)), LinuxFiles("")), keys))
            )

        wait_for(lambda: ask([health(7000)])[0][1] == (200, "SERVING"), "the gRPC server")
        yield ask


@pytest.fixture
def case():
    return lambda keys: asyncio.run(answers(build.node_of(layers_of(DESCRIBED)[1]), keys))


@pytest.mark.parametrize("host", ["real", "case"])
def test_each_request_gets_the_agreed_answer(request, host):
    found = request.getfixturevalue(host)([key for key, _ in CONTRACT])
    assert [one for one in found if one not in CONTRACT] == []
