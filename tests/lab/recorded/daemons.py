"""Listeners that answer, refuse or hang as a recording's daemons did."""

import contextlib
import json
import os
import socket
import threading

from netready.host.linux.procfs import O_PATH

REFUSES, HANGS, ABSENT = "refused", "timeout", "no socket"
MULTUS_SOCKET = "/run/multus/multus.sock"
BIRD_SOCKET = "/run/calico/bird.ctl"
_CILIUM_SOCKET = "/run/cilium/cilium.sock"

# By the file in daemon/: where the daemon listens, and what the request holds. The first that fits answers.
_ENDPOINTS = {
    "felix-readiness.txt": (9099, "/readiness"),
    "felix-liveness.txt": (9099, "/liveness"),
    "bird-show-protocols.txt": (BIRD_SOCKET, "show protocols"),
    "bird-show-status.txt": (BIRD_SOCKET, "show status"),
    "9879-healthz-require-k8s-false.txt": (9879, "require-k8s-connectivity: false"),
    "9879-healthz.txt": (9879, "/healthz"),
    "socket-v1-healthz-brief.txt": (_CILIUM_SOCKET, "brief: true"),
    "socket-v1-healthz.txt": (_CILIUM_SOCKET, "/v1/healthz"),
    "health-socket-v1beta-status.txt": ("/run/cilium/health.sock", "/v1beta/status"),
    "healthz.txt": (8081, "/healthz"),
    "readyz.txt": (8081, "/readyz"),
}
_OK = "HTTP/1.1 200 OK\n"
_BIRD_AT_WORK = "BIRD ready.\nname proto table state since info\nMesh BGP master up 12:00:00 Established\n"


def recorded_answers(folder):
    """By address, then by what the request holds: the recorded text."""
    answers = {}
    for name, (address, request) in _ENDPOINTS.items():
        if (folder / "daemon" / name).exists():
            answers.setdefault(address, {})[request] = (folder / "daemon" / name).read_text()
    # Multus's answers were not recorded. The snapshot says whether it accepted, and the ADD whether it hung.
    accepted = json.loads((folder / "snapshot.json").read_text())["results"].get("multus/daemon")
    if accepted:
        hung = "no answer" in (folder / "add.json").read_text()
        answers[MULTUS_SOCKET] = {
            "/healthz": REFUSES if accepted["grade"] == "fail" else HANGS if hung else _OK
        }
    return answers


def when_it_worked(answers):
    """The same endpoints, with a good answer in place of each bad one."""

    def good(address, text):
        if address == BIRD_SOCKET:
            return (
                text
                if text.startswith("BIRD") and (" BGP " not in text or "Established" in text)
                else _BIRD_AT_WORK
            )
        return text if text.startswith(_OK) else _OK

    return {
        address: {request: good(address, text) for request, text in texts.items()}
        for address, texts in answers.items()
    }


class Listeners:
    def __init__(self, node, answers):
        self._node = node
        self._sockets = []
        for address, texts in answers.items():
            first = next(iter(texts.values()))
            if not first.startswith(ABSENT):
                self._start(address, texts, first.split("\n")[0])

    def close(self):
        while self._sockets:
            with contextlib.closing(self._sockets.pop()) as one, contextlib.suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
        for path in self._node.path("/run").glob("*/*"):
            if path.is_socket():
                path.unlink()

    def _start(self, address, texts, behaviour):
        listener = self._node.namespace.call(lambda: self._listen(address))
        if behaviour == REFUSES:
            listener.close()  # as in a crash, a socket's file stays behind
            return
        self._sockets.append(listener)
        # For a frozen daemon, the kernel goes on accepting.
        if behaviour != HANGS:
            reply = _reply_as_bird if address == BIRD_SOCKET else _reply_over_http
            threading.Thread(target=_serve, args=(listener, reply, texts), daemon=True).start()
        if address == BIRD_SOCKET:
            self._node.namespace.call(lambda: self._speak_bgp("Established" in texts["show protocols"]))

    def _speak_bgp(self, established):
        self._sockets.append(socket.create_server(("0.0.0.0", 179)))
        if established:
            connection = socket.create_connection(("127.0.0.1", 179))
            self._sockets += [self._sockets[-1].accept()[0], connection]

    def _listen(self, address):
        if isinstance(address, int):
            return socket.create_server(("127.0.0.1", address))
        path = self._node.path(address)
        path.parent.mkdir(parents=True, exist_ok=True)
        directory = os.open(path.parent, O_PATH)
        try:
            return socket.create_server(f"/proc/self/fd/{directory}/{path.name}", family=socket.AF_UNIX)
        finally:
            os.close(directory)


def _serve(listener, reply, texts):
    with contextlib.suppress(OSError):
        while True:
            with listener.accept()[0] as connection, contextlib.suppress(OSError):
                reply(connection, texts)


def _answer_to(connection, texts):
    request = connection.recv(4096).decode().lower()
    return next((text for wanted, text in texts.items() if wanted in request), None)


def _reply_over_http(connection, texts):
    status, _, body = (_answer_to(connection, texts) or "HTTP/1.1 404 Not Found").partition("\n")
    body = body.strip().encode()
    connection.sendall(b"%s\r\nContent-Length: %d\r\n\r\n%s" % (status.encode(), len(body), body))


def _reply_as_bird(connection, texts):
    """The recording is birdcl's output. This puts back the codes that it strips."""
    connection.sendall(b"0001 BIRD ready.\n")
    if text := _answer_to(connection, texts):
        _, heading, first, *rest = text.splitlines()
        lines = [f"2002-{heading}", f"1002-{first}", *(f" {line}" for line in rest), "0000 "]
        connection.sendall("".join(f"{line}\n" for line in lines).encode())
