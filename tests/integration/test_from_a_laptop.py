"""`status`, `snapshot` and `open` for a node, and bare commands in the agent's container."""

import contextlib
import http.client
import json
import os
import signal
import urllib.request
from urllib.parse import urlsplit

import psutil

from integration.faults import break_cni, wait_until_gated
from integration.operating import netready, report
from integration.test_snapshot import replayed
from integration.vendoring import ProbeDir, profile
from lab import sandbox
from lab.agent import NETREADY, PORT
from lab.process import Process, run
from lab.waiting import wait_for

ACME = profile({"exec": {"command": ["true"]}})


@contextlib.contextmanager
def running(lab, *arguments, **variables):
    environment = {"PATH": os.environ["PATH"], "KUBECONFIG": str(lab.control_plane.kubeconfig), **variables}
    process = Process([NETREADY, *arguments], sandbox.scratch() / "log", env=environment)
    try:
        yield process
        assert process.stop(signal.SIGINT) == 0
        assert "Traceback" not in process.log()
    finally:
        process.stop()


def get(url):
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=60)) as connection:
        connection.request("GET", parts.path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def results(document):
    return {one["name"]: (one["result"], one["message"]) for one in document["probes"]}


def test_the_status_and_the_snapshot_are_the_agents(lab, node):
    agent = lab.start_agent(node, flags=[*ProbeDir(acme=ACME).flags, f"--listen=0.0.0.0:{PORT}"])
    lab.give_pod(agent.wait_until_ready())
    break_cni(node)
    wait_until_gated(node)

    status = report(lab, "status", f"node/{node.name}")
    code, replay = replayed(netready(lab, "snapshot", node.name).stdout)
    assert (status["node"], status["ready"], code) == (node.name, False, 1)
    assert results(replay) == results(status)
    assert results(status)["acme/probe"][0] == "pass"
    assert [get(f"http://{node.addresses[4]}:{PORT}/{route}")[0] for route in ("status", "snapshot")] == [
        200,
        403,
    ]

    refused = netready(lab, "status", node.name, "--as", "a-visitor", code=2).stderr
    assert "missing permission to list pods" in refused


def test_watching_takes_one_forward_and_outlasts_the_agent(lab, node, agent):
    lab.give_pod(agent)
    with running(lab, "status", node.name, "-w", "-o", "json") as watch:
        watch.wait_until(lambda: '"ready": true' in watch.log(), "the first report")
        break_cni(node)
        watch.wait_until(lambda: '"ready": false' in watch.log(), "the fault")
        assert lab.kubelet(node).forwards == 1
        agent.stop()
        watch.wait_until(lambda: "nothing listens" in watch.log(), "the complaint")
        agent.start()
        watch.wait_until(lambda: watch.log().splitlines()[-1].startswith("{"), "the new agent's report")


def test_the_page_is_at_a_secret_address_to_which_the_browser_is_led_once(lab, node, agent):
    lab.give_pod(agent)
    browser = sandbox.scratch() / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > "$0.tmp"; mv "$0.tmp" "$0.url"\n')
    browser.chmod(0o700)
    with running(lab, "open", f"node/{node.name}", BROWSER=str(browser)) as opened:
        opened.wait_until(browser.with_suffix(".url").exists, "the browser")
        ticket, url = browser.with_suffix(".url").read_text().strip(), opened.log().splitlines()[0]
        assert urlsplit(url).path.strip("/") not in ticket
        assert get(f"{ticket}/status")[0] == 404
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(ticket) as led:
            assert led.url == url
        assert get(ticket)[0] == 410
        assert "<script>" in get(url)[1]
        assert json.loads(get(f"{url}status")[1])["node"] == node.name
        assert get(f"http://{urlsplit(url).netloc}/status")[0] == 404
        agent.stop()
        assert get(f"{url}status")[0] == 502


def test_bare_commands_in_the_agents_container_use_its_flags(lab, node):
    break_cni(node)
    agent = lab.agent(node, flags=ProbeDir(acme=ACME).flags, credentials="kubeconfig")
    agent.start(wrapper=["unshare", "--pid", "--kill-child", "--mount-proc"])
    wait_until_gated(node)
    (first,) = wait_for(psutil.Process(agent.process.pid).children, "process 1")

    def inside(*arguments):
        enter = ["nsenter", f"--target={first.pid}", "--pid", "--mount", "--net"]
        return run(*enter, NETREADY, *arguments, env={"PATH": os.environ["PATH"]}, check=False).stdout

    checked = json.loads(inside("check", "-o", "json"))
    assert (checked["node"], checked["ready"]) == (node.name, False)
    assert results(checked) == results(agent.status())
    assert results(replayed(inside("snapshot"))[1]) == results(checked)
    other = json.loads(inside("check", "-o", "json", "--probe-dir", sandbox.scratch()))
    assert results(checked).keys() - results(other).keys() == {"acme/probe"}
