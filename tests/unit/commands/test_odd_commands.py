"""Odd flags, kubeconfigs and objects get one line. Nothing here opens a connection."""

import asyncio
import json
import shlex
import subprocess
import sys

import pytest

from netready.commands import main
from netready.commands.preflight import taints
from netready.commands.shared.flags import host_and_port
from netready.engine.formats import SettingsFormat
from netready.kube.client import Api
from netready.kube.credentials import Kubeconfig
from netready.probes.node.forwarding import disabled
from netready.util.errors import UserError
from unit.support import put

SERVER = {"server": "https://cluster.invalid"}


def kubeconfig(cluster=SERVER, **user):
    return json.dumps(
        {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user}],
        }
    )


def loaded(tmp_path, content):
    credentials = Kubeconfig(str(put(tmp_path, "kubeconfig", content)))
    asyncio.run(credentials.load())
    return credentials


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("- a", "not laid out as a kubeconfig"),
        (b"current-context: \xe9", "save it as UTF-8"),
        (kubeconfig({"sever": "a"}), "has no server"),
        (kubeconfig(SERVER | {"certificate-authority-data": "bm9wZQ=="}), "not valid PEM"),
        (
            kubeconfig(exec={"apiVersion": "client.authentication.k8s.io/v1", "command": "/absent"}),
            "its exec plugin failed",
        ),
    ],
    ids=["empty", "list", "Latin-1", "no server", "bad CA", "no plugin"],
)
def test_a_bad_kubeconfig_names_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        loaded(tmp_path, content)


def test_a_kubeconfig_as_people_save_it(tmp_path):
    credentials = loaded(tmp_path, "\ufeff" + kubeconfig({"server": "cluster.invalid:6443"}, token="abc\n"))
    assert (credentials.server, credentials.authorization()) == ("https://cluster.invalid:6443", "Bearer abc")


@pytest.mark.parametrize(
    "flags",
    [
        ["status", "--listen", "a..b:1"],
        ["canary", "--agent", "$(HOST_IP):1"],
        ["nodes", "--kubeconfig", "/absent", "--api-server", "http://cluster.invalid"],
    ],
)
def test_a_bad_address_is_refused(capsys, flags):
    with pytest.raises(SystemExit, match="2"):
        main(flags)
    (line,) = capsys.readouterr().err.splitlines()
    assert flags[-2] in line


@pytest.mark.parametrize(
    "host", ["10.0.0.1", "fd00::1", "[::]", "[fe80::1%eth0]", "kube-dns.kube-system.svc."]
)
def test_a_good_address_is_taken(host):
    assert host_and_port(f"{host}:53") == (host.strip("[]"), 53)


def test_a_full_disk_is_not_a_verdict():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "netready", "schema", "config"]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (2, "netready: [Errno 28] No space left on device\n")


def test_an_answer_that_is_not_of_kubernetes(tmp_path, capsys, monkeypatch):
    async def answer(*_, **__):
        return {"items": [1]}

    monkeypatch.setattr(Api, "send", answer)
    assert main(["nodes", "--kubeconfig", str(put(tmp_path, "kubeconfig", kubeconfig()))]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "the API server's answer" in line


@pytest.mark.parametrize(("params", "findings"), [("{excludedTaints: 5}", 1), ("word", 0)])
def test_an_odd_descheduler_policy(params, findings):
    policy = f"strategies: {{RemovePodsViolatingNodeTaints: {{enabled: true, params: {params}}}}}"
    config_map = {"metadata": {"name": "descheduler"}, "data": {"policy.yaml": policy}}
    assert len(list(taints.descheduler_policy(config_map, SettingsFormat()))) == findings


def test_a_name_stays_one_word_of_a_suggested_command():
    assert shlex.quote("net.ipv4.conf.a;b.forwarding=1") in disabled("net/ipv4/conf/a;b/forwarding").remedy
