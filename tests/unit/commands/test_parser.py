"""The command line imports no more than it needs, and hides no bug of its own."""

import subprocess
import sys

import pytest

from netready.commands import main, nodes
from netready.commands.parser import SUMMARIES
from netready.kube.client import Api


def modules_after(statement):
    script = (
        f"import sys; from netready.commands.parser import parse, parser; {statement}; print(*sys.modules)"
    )
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_only_the_chosen_command_is_imported():
    loaded = modules_after("parse('netready', ['-n', 'nodes', 'run', '--node-name', 'test'])")
    assert [name for name in SUMMARIES if f"netready.commands.{name.replace('-', '_')}" in loaded] == ["run"]


def test_no_command_needs_netlink_for_its_flags():
    loaded = modules_after("parser('netready')")
    assert "netready.commands.check" in loaded
    assert not loaded & {"pyroute2.netlink", "asyncinotify"}


def test_a_bug_of_ours_is_not_blamed_on_the_server(tmp_path, monkeypatch):
    async def no_items(*_, **__):
        return {"metadata": {"resourceVersion": "1"}, "items": []}

    monkeypatch.setattr(Api, "send", no_items)
    monkeypatch.setattr(nodes, "show", None)
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(
        "{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],\n"
        "clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}],\n"
        "users: [{name: a, user: {token: a}}]}"
    )
    with pytest.raises(TypeError, match="not callable"):
        main(["nodes", "--kubeconfig", str(kubeconfig)])
