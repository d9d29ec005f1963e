"""The command line lists every command, imports no more than it needs, and hides no bug of its own."""

import pkgutil
import re
import subprocess
import sys

import pytest

from lab.manual_pages import ROOT
from netready import commands
from netready.commands import main, nodes
from netready.commands.parser import GROUPS, SUMMARIES, module_of
from netready.kube.client import Api


def modules_after(statement):
    script = (
        f"import sys; from netready.commands.parser import parse, parser; {statement}; print(*sys.modules)"
    )
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def help_of(capsys, *words):
    with pytest.raises(SystemExit, match="0"):
        main([*words, "--help"], "kubectl netready")
    return capsys.readouterr().out


def commands_by_heading(text):
    sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", text, re.MULTILINE)
    listed = {heading: re.findall(r"^  ([a-z-]+)  ", body, re.MULTILINE) for heading, body in sections}
    return {heading: names for heading, names in listed.items() if heading in GROUPS}


def test_help_lists_each_command_under_one_task(capsys):
    modules = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    written = [name.replace("_", "-") for name in modules if hasattr(module_of(name), "add_arguments")]
    listed = [name for names in commands_by_heading(help_of(capsys)).values() for name in names]
    assert sorted(listed) == sorted(written)


def test_help_lists_the_commands_of_the_charts_pods_last(capsys):
    manifests = (ROOT / "daemonset/manifests/netready.yaml").read_text()
    *_, last = commands_by_heading(help_of(capsys)).values()
    assert set(last) == set(re.findall(r"args:\n +- (\w+)", manifests))


def test_a_command_has_its_own_help(capsys):
    text = help_of(capsys, "explain")
    assert text.startswith("usage: kubectl netready explain [-h]")
    assert commands_by_heading(text) == {}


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
