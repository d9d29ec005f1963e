"""Drop-in profiles, and the daemons that they probe."""

import contextlib
import http.server
import socketserver
import threading

import psutil
import yaml

from lab import sandbox
from lab.nodeobject import explains
from lab.waiting import wait_for


def profile(*probes, name="acme", **more):
    probes = [{"name": "probe", "condition": "CNIPluginReady"} | probe for probe in probes]
    return yaml.safe_dump(
        {"apiVersion": "netready/v1", "kind": "Profile", "name": name, "probes": probes} | more
    )


class ProbeDir:
    """Files change as in a mounted ConfigMap: all at once, by a swap of the ..data link."""

    def __init__(self, **files):
        self.path = sandbox.scratch()
        self.flags = ["--probe-dir", self.path]
        self._generation = 0
        self.set(**files)

    def set(self, **files):
        self._generation += 1
        data = self.path / f"..{self._generation}"
        data.mkdir()
        for name, text in files.items():
            (data / f"{name}.yaml").write_text(text)
        (self.path / "..data_tmp").symlink_to(data.name)
        (self.path / "..data_tmp").replace(self.path / "..data")
        for link in self.path.glob("*.yaml"):
            if link.stem not in files:
                link.unlink()
        for name in files:
            with contextlib.suppress(FileExistsError):
                (self.path / f"{name}.yaml").symlink_to(f"..data/{name}.yaml")


def probes_of(status):
    return {probe["name"]: probe for probe in status["probes"]}


def wait_for_probe(agent, name, result, reason=None, saying=""):
    def matches(status):
        found = probes_of(status).get(name, {})
        return found.get("result") == result and explains(found, reason, saying)

    return probes_of(agent.wait_for_status(matches, f"{name} to be {result} {reason or ''} {saying}"))[name]


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


class _Tcp(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


@contextlib.contextmanager
def daemon(node, address, status=200, body=b"ok"):
    """An HTTP server on the node: at a (host, port), or on a unix socket at one of its paths."""
    if isinstance(address, str):
        node.path(address).parent.mkdir(parents=True, exist_ok=True)
        node.path(address).unlink(missing_ok=True)
        server = socketserver.ThreadingUnixStreamServer(str(node.path(address)), _Handler)
    else:
        server = node.namespace.call(lambda: _Tcp(address, _Handler))
    server.status, server.body, server.requests = status, body, 0
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def wait_until_childless(agent, besides=0):
    process = psutil.Process(agent.process.pid)
    wait_for(lambda: len(process.children(recursive=True)) == besides, "the probes' processes to go")
