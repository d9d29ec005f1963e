"""The page, the terminal, and the metrics."""

import contextlib
import json
import os
import pty
import re
import socket
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fulllab.prepare import REPOSITORY
from integration.faults import CNI_TAINT, break_cni, mend_cni, wait_until_gated
from integration.vendoring import ProbeDir, profile, wait_for_probe
from lab import browser as browsers
from lab import sandbox
from lab.agent import NETREADY, PORT
from lab.process import Process, run
from lab.runtime import CONF_DIR
from lab.waiting import wait_for

HOSTILE = "<img src=x onerror=document.title='owned'>[red]\x1b]0;owned\x07"
SHOWN = "<img src=x onerror=document.title='owned'>[red]\\x1b]0;owned\\x07"


@pytest.fixture
def hostile(lab, node):
    """An agent with markup and escape codes in a file's name and in a vendor's message."""
    node.write(f"{CONF_DIR}/99-{HOSTILE}.conf", "{}")
    says = {"severity": "warn", "exec": {"command": ["sh", "-c", 'echo "$0"; exit 1', HOSTILE]}}
    agent = lab.start_agent(
        node, {"timing": {"recoverAfter": "1h"}}, flags=ProbeDir(acme=profile(says)).flags
    )
    wait_for_probe(agent, "acme/probe", "warn")
    agent.wait_until_ready().wait_for_publishing("ok")
    return agent


@pytest.fixture
def browser(node):
    if not browsers.find() and os.environ.get("CI") != "true":
        pytest.skip("needs chromium on PATH")
    with contextlib.closing(browsers.Browser(node)) as opened:
        yield opened


def test_the_page_follows_the_node_and_keeps_text_as_text(node, hostile, browser):
    def wait_for_text(*parts):
        wait_for(
            lambda: all(part in browser.text() for part in parts),
            f"the page to show {parts}",
            explain=browser.text,
        )

    browser.set_zone("Asia/Kolkata")
    browser.open(f"http://127.0.0.1:{PORT}/")
    wait_for_text("Ready", "10-kindnet.conflist")
    assert browser.text().startswith("Ready") and browser.text().count(SHOWN) == 2
    assert browser.evaluate("document.images.length") == 0

    break_cni(node)
    wait_for_text("Not ready", "BinaryMissing", "Remedy: Install portmap", CNI_TAINT, "present")
    assert "/opt/cni/bin" in browser.text() and not re.search(r'[\[{]"', browser.text())
    times = browser.evaluate("[...document.querySelectorAll('time')].map(one => one.textContent)")
    assert len(times) > 2 and all(one.endswith("GMT+5:30") for one in times)
    evidence = {
        "podCIDRs": [],
        "notAsked": ["a", "b"],
        "lost": {"nodeB": HOSTILE[:5], "up": False},
        "hops": [{"viaLink": "eth0", "mtu": 0}, {"mtu": None}],
    }
    table = f"pairs({json.dumps(evidence)}, words)"
    cells = browser.evaluate(
        f"[...{table}.querySelectorAll('th, td:not(:has(table))')].map(one => one.textContent)"
    )
    assert (
        "|".join(cells)
        == "pod CIDRs|none|not asked|a, b|lost|nodeB|<img |up|no|hops|via link|mtu|eth0|0||none"
    )
    remedy = json.dumps("See `this`. With kubectl: `kubectl get '<b>'` Then wait.")
    pieces = browser.evaluate(f"remedy({remedy}).map(one => one.textContent ?? [one])")
    assert pieces == [["See `this`. With kubectl:"], "kubectl get '<b>'", [" Then wait."]]
    mend_cni(node)
    wait_for_text("to be lifted in")
    requested = browser.evaluate(
        "[...new Set(performance.getEntriesByType('resource').map(one => one.name))]"
    )
    assert requested == [f"http://127.0.0.1:{PORT}/status"]

    backgrounds = set()
    for scheme in ("light", "dark"):
        browser.emulate(320, 640, scheme)
        assert browser.evaluate("document.documentElement.scrollWidth") <= 320
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    hostile.stop()
    wait_for_text("does not answer")


def status_in_a_terminal(node, **environment):
    ours, theirs = pty.openpty()
    environment |= {"TERM": "xterm", "COLUMNS": "200"}
    child = node.namespace.call(
        lambda: subprocess.Popen([NETREADY, "status"], stdout=theirs, env=environment)
    )
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while part := terminal.read(4096):
            shown += part
    assert child.wait() == 0
    return shown.decode()


def test_the_terminal_has_colour_unless_told_otherwise_and_a_pipe_is_plain(node, hostile):
    piped, coloured, plain = (
        node.run([NETREADY, "status"]),
        status_in_a_terminal(node),
        status_in_a_terminal(node, NO_COLOR="1"),
    )
    assert piped.startswith("READY") and "\x1b" not in piped
    assert hostile.get("/") == (200, piped)
    assert "32m" in coloured and "32m" not in plain
    for shown in (piped, coloured, plain, hostile.log()):
        assert "\x1b]" not in shown and "\x07" not in shown
    assert piped.count(SHOWN) == coloured.count(SHOWN) == 2


def test_watch_prints_each_change_to_a_pipe(node, agent):
    watcher = node.namespace.call(
        lambda: Process([NETREADY, "status", "--watch", "-o", "json"], sandbox.scratch() / "out")
    )
    watcher.wait_until(lambda: '"ready": true' in watcher.log(), "a first report")
    break_cni(node)
    watcher.wait_until(lambda: '"ready": false' in watcher.log(), "a second report")
    assert watcher.stop(2) == 0
    assert json.loads(watcher.log().splitlines()[0])["node"] == node.name


def test_status_without_an_agent_is_one_clear_line(node):
    outcome = node.namespace.call(lambda: run(NETREADY, "status", check=False))
    (line,) = outcome.stderr.splitlines()
    assert outcome.returncode == 2 and "no agent answers on 127.0.0.1 port 20260" in line


def request(node, address, text):
    with node.namespace.socket(4, socket.SOCK_STREAM) as client:
        client.settimeout(60)
        client.connect(address)
        client.sendall(text)
        return client.recv(64).split()[1].decode()


def test_slow_numerous_and_rude_clients_get_in_nobodys_way(node, agent):
    local = ("127.0.0.1", PORT)
    with contextlib.ExitStack() as stack:
        for client in node.namespace.call(lambda: [socket.socket() for _ in range(600)]):
            stack.enter_context(client).connect(local)
            client.sendall(b"GET /status HTTP/1.1\r\nX-Slow: ")
        assert agent.get("/healthz")[0] == 200
        assert len(os.listdir(f"/proc/{agent.process.pid}/fd")) < 400
        break_cni(node)
        wait_until_gated(node)
    assert request(node, local, b"\x16\x03\x01 nonsense\r\n\r\n") == "400"
    assert request(node, local, b"POST /status HTTP/1.1\r\nHost: x\r\n\r\n") == "405"


def test_metrics_and_a_listener_that_serves_them_alone(lab, node):
    public = (str(node.addresses[4]), 20261)
    agent = lab.start_agent(
        node, {"taints": {"budget": 0}}, flags=[f"--metrics-listen={public[0]}:20261"]
    ).wait_until_ready()

    def value(name, **labels):
        samples = [
            s for family in text_string_to_metric_families(agent.get("/metrics")[1]) for s in family.samples
        ]
        return next(
            (s.value for s in samples if s.name == f"netready_{name}" and labels.items() <= s.labels.items()),
            None,
        )

    assert (value("ready"), value("taint", key=CNI_TAINT), value("budget_holds_total")) == (1, 0, 0)
    assert value("time_to_ready_seconds") > 0 and value("probe_duration_seconds", probe="node/versions") > 0
    break_cni(node)
    wait_for(lambda: value("budget_holds_total") == value("budget_held_back") == 1, "a hold")
    assert value("condition", condition="netready/CNIConfigReady", status="False") == 1
    assert value("probe_result", probe="node/binaries", result="fail") == 1
    with lab.accounts.forbidding("patch", "nodes"):
        agent.configure({})
        wait_for(lambda: value("api_errors_total", code="403"), "a counted refusal")
    wait_for(lambda: value("taint", key=CNI_TAINT) == 1, "the taint")
    assert value("reason", condition="netready/PodNetworkReady", reason="BinaryMissing") == 1
    manual = (REPOSITORY / "docs/monitoring.md").read_text()
    served = re.findall(r"^# TYPE netready_(\w+)", agent.get("/metrics")[1], re.MULTILINE)
    assert served and [name for name in served if f"`{name}`" not in manual] == []
    answers = {
        path: request(node, public, f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        for path in ("/metrics", "/status", "/")
    }
    assert answers == {"/metrics": "200", "/status": "404", "/": "404"}
