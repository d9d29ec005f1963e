"""What a vendor can ask of a daemon, against real gRPC and TLS servers and a running agent."""

import base64
import contextlib
import http.server
import json
import os
import signal
import ssl
import sys
import threading
from pathlib import Path

import pytest

from integration.operating import netready
from integration.test_isolation import site_with
from integration.vendoring import ProbeDir, probes_of, profile, wait_for_probe
from lab import browser as browsers
from lab.agent import NETREADY, PORT
from lab.process import Process, run
from lab.waiting import wait_for

TOKEN, NEXT_TOKEN = "first-s3cr3t", "second-s3cr3t"
CA, OTHER_CA, TOKEN_FILE = "/run/acme/server.crt", "/run/acme/other.crt", "/run/acme/token"
TRUSTING = {"caFile": CA, "serverName": "acme.test"}
DOCS = "https://acme.example/probes?a=<b>"


@pytest.fixture
def files(node):
    node.write(TOKEN_FILE, f"{TOKEN}\r\n")
    node.write("/run/acme/expected", TOKEN)
    node.write("/run/acme/status", "SERVING")
    for name in ("server", "other"):
        run(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
            *("-subj", "/CN=acme", "-addext", "subjectAltName=DNS:acme.test"),
            *("-keyout", f"{name}.key", "-out", f"{name}.crt"),
            cwd=node.path("/run/acme"),
        )
    return node.path("/run/acme")


def start(lab, node, **probes):
    listed = ({"name": name, "interval": "200ms"} | probe for name, probe in probes.items())
    directory = ProbeDir(acme=profile(*listed))
    agent = lab.start_agent(node, flags=[*directory.flags, "--log-level", "debug"])

    def expect(name, result, reason=None, saying=""):
        wait_for_probe(agent, f"acme/{name}", result, reason, saying)

    return agent, directory, expect


def assert_no_token_is_shown(node, agent, directory):
    snapshot = agent.command("snapshot", *directory.flags).stdout
    assert "acme/private" in snapshot
    shown = json.dumps([agent.status(), node.object.get()]) + snapshot + agent.log()
    assert "s3cr3t" not in shown and base64.b64encode(NEXT_TOKEN.encode()).decode() not in shown


def test_grpc_health(lab, node, files):
    command = [sys.executable, Path(__file__).with_name("grpc_daemon.py"), files]
    server = node.namespace.call(lambda: Process(command, files / "log", cwd=files))
    try:
        agent, directory, expect = start(
            lab,
            node,
            whole={"grpc": {"path": "/run/acme/grpc.sock"}},
            switch={"grpc": {"port": "${config.port:-7000}", "service": "switch"}, "timeout": "1s"},
            long={"grpc": {"port": 7000, "host": "localhost", "service": "x" * 300}},
            unlisted={"grpc": {"port": 7000, "service": "unlisted"}},
            bare={"grpc": {"port": 7002}},
            private={"grpc": {"port": 7001, "service": "private", "tokenFile": TOKEN_FILE} | TRUSTING},
            stranger={"grpc": {"port": 7001} | TRUSTING | {"caFile": OTHER_CA}},
            unchecked={"grpc": {"port": 7001, "tls": True, "insecure": True}},
            off={"grpc": {"port": 7003, "ifNeverSeen": "skip"}},
        )
        for name in ("whole", "switch", "long", "private", "unchecked"):
            expect(name, "pass")
        expect("unlisted", "unknown", "HealthNotGiven", saying="NOT_FOUND")
        expect("bare", "unknown", "HealthNotGiven", saying="UNIMPLEMENTED")
        expect("stranger", "unknown", "ReadFailed", saying="cannot set up TLS")
        expect("off", "skipped")

        node.write("/run/acme/status", "NOT_SERVING")
        expect("switch", "fail", "DaemonNotReady")
        node.write("/run/acme/status", "UNKNOWN")
        expect("switch", "unknown", "HealthNotGiven")
        node.write(TOKEN_FILE, NEXT_TOKEN)
        expect("private", "unknown", "CredentialsUnusable")
        assert_no_token_is_shown(node, agent, directory)

        server.send(signal.SIGSTOP)
        expect("switch", "fail", "DaemonUnreachable", saying="timed out")
    finally:
        server.stop()


class _Repeating(http.server.BaseHTTPRequestHandler):
    """It repeats the token, as a careless daemon may."""

    def do_GET(self):
        sent = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.asked.add((self.path, sent))
        self.send_response(302 if self.path == "/moved" else 200 if sent in self.server.tokens else 401)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        said = {"state": self.server.state or sent, "seen": base64.b64encode(sent.encode()).decode()}
        self.wfile.write(json.dumps(said).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def https_daemon(node, files):
    server = node.namespace.call(lambda: http.server.HTTPServer(("127.0.0.1", 9443), _Repeating))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files / "server.crt", files / "server.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.asked, server.tokens, server.state = set(), {TOKEN}, "synced"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def test_a_ca_file_and_a_token_file(lab, node, files):
    def asking(path, **more):
        return {"http": {"url": f"https://127.0.0.1:9443{path}", "tokenFile": TOKEN_FILE} | TRUSTING | more}

    with https_daemon(node, files) as server:
        agent, directory, expect = start(
            lab,
            node,
            private=asking("/ready", json={"state": "synced"}),
            moved=asking("/moved"),
            stranger=asking("/stranger", caFile=OTHER_CA),
            misnamed=asking("/misnamed", serverName="other.test"),
            key=asking("/key", tokenFile="/run/acme/server.key"),
            no_ca=asking("/no-ca", caFile=TOKEN_FILE),
            no_token=asking("/no-token", tokenFile="/run/acme/none"),
        )
        expect("private", "pass")
        expect("moved", "pass")
        for name in ("stranger", "misnamed"):
            expect(name, "unknown", "ReadFailed", saying="cannot verify")
        for name in ("key", "no_ca", "no_token"):
            expect(name, "unknown", "CredentialsUnusable")

        node.write(TOKEN_FILE, NEXT_TOKEN)
        expect("private", "unknown", "CredentialsUnusable", saying="status 401")
        server.tokens, server.state = {NEXT_TOKEN}, ""
        expect("private", "fail", "DaemonNotReady")
        node.object.wait_for_condition("CNIPluginReady", "False")
        assert_no_token_is_shown(node, agent, directory)
        assert {path for path, _ in server.asked} == {"/ready", "/moved"}


@pytest.mark.parametrize(("trusted", "result"), [("server.crt", "pass"), ("other.crt", "unknown")])
def test_with_no_ca_file_the_systems_bundle_decides(lab, node, files, trusted, result):
    asking = {"url": "https://127.0.0.1:9443/ready", "serverName": "acme.test", "ifNeverSeen": "fail"}
    directory = ProbeDir(acme=profile({"name": "public", "http": asking}))
    with https_daemon(node, files) as server:
        server.tokens.add("")
        environment = {"SSL_CERT_FILE": str(files / trusted)}
        agent = lab.start_agent(node, flags=directory.flags, environment=environment)
        reason = "ReadFailed" if result == "unknown" else None
        wait_for_probe(agent, "acme/public", result, reason)


def test_a_failure_shows_its_profile_and_waits_its_own_time(lab, node):
    probe = {"absent": {"link": {"name": "old*"}}, "failAfter": "0"}
    directory = ProbeDir(acme=profile(probe, version="1.4.2", docs=DOCS))
    lab.start_agent(node, {"timing": {"failAfter": "1h"}}, flags=directory.flags).wait_until_ready()
    node.ip("link add old0 type bridge")
    node.object.wait_for_condition("CNIPluginReady", "False", "UnwantedPresent")

    shown = f"acme 1.4.2, see {DOCS}"
    assert shown in node.namespace.call(lambda: run(NETREADY, "status", check=False)).stdout
    assert shown in netready(lab, "explain", f"node/{node.name}").stdout
    if browsers.find() or os.environ.get("CI") == "true":
        with contextlib.closing(browsers.Browser(node)) as browser:
            browser.open(f"http://127.0.0.1:{PORT}/")
            wait_for(
                lambda: f"Profile: acme 1.4.2 {DOCS}" in browser.text(), "the page", explain=browser.text
            )
            assert browser.evaluate("document.querySelector('li a').getAttribute('href')") == DOCS


PLUGIN = """
from netready import Condition, failed, passed, probe

@probe(Condition.CNI_CONFIG, interval=300, fail_after=0)
def mode(host):
    config = host.cni_config()
    plugin = config and config.plugins[0]
    return failed("Legacy", config.file) if plugin and plugin.get("mode") == "legacy" else passed("fine")
"""


def test_a_python_probe_follows_the_selected_config(lab, node):
    site = site_with("acme", PLUGIN)
    (site / "acme-1.dist-info/METADATA").write_text(
        f"Name: acme\nVersion: 2.0\nProject-URL: Documentation, {DOCS}\n"
    )
    config = {"probes": {"plugins": ["acme"]}, "timing": {"failAfter": "1h"}}
    agent = lab.start_agent(node, config, environment={"PYTHONPATH": str(site)}).wait_until_ready()
    first = "/etc/cni/net.d/00-acme.conflist"
    legacy = node.network.config(node)
    legacy["plugins"][0]["mode"] = "legacy"
    node.write(first, legacy)
    node.object.wait_for_condition("CNIConfigReady", "False", "Legacy")
    found = probes_of(agent.status())["acme/mode"]
    assert (found["message"], found["profile"]) == (first, {"name": "acme", "version": "2.0", "docs": DOCS})
    node.remove(first)
    wait_for_probe(agent, "acme/mode", "pass")
