"""STATUS and VERSION. The lab's reference plugins predate STATUS, so a script stands in."""

import json

import pytest

from integration.vendoring import probes_of, wait_for_probe
from lab.runtime import BIN_DIR, CONF_DIR
from lab.waiting import wait_for

POLL = {"timing": {"resync": "200ms"}}
PLUGIN = """#!/bin/sh
echo "$CNI_COMMAND|$CNI_PATH|${{CNI_NETNS-unset}}|$(cat)" >> {root}/calls
if [ "$CNI_COMMAND" = VERSION ]; then echo '{{"supportedVersions": ["1.0.0", "1.1.0"]}}'; exit; fi
if [ -e {root}/error ]; then cat {root}/error; exit 1; fi
"""


def install(node, **top):
    node.write(f"{BIN_DIR}/acme-cni", PLUGIN.format(root=node.root), 0o755)
    config = {"cniVersion": "1.1.0", "name": "acme", "plugins": [{"type": "acme-cni", "name": "own", "x": 1}]}
    node.write(f"{CONF_DIR}/00-acme.conflist", config | top)


def calls(node, verb):
    lines = node.path("/calls").read_text().splitlines()
    return [line.split("|", 3)[1:] for line in lines if line.startswith(verb)]


def test_status_is_called_as_libcni_calls_it_and_its_codes_are_told_apart(lab, node):
    install(node)
    agent = lab.start_agent(node, POLL).wait_until_ready()
    path, netns, stdin = calls(node, "STATUS")[0]
    assert (path.split(":")[0], netns) == (str(node.path(BIN_DIR)), "")
    assert json.loads(stdin) == {"type": "acme-cni", "name": "acme", "cniVersion": "1.1.0", "x": 1}
    for code, reason in {
        50: "PluginNotAvailable",
        51: "PluginConnectivityLimited",
        999: "PluginStatusFailed",
    }.items():
        node.write("/error", {"code": code, "msg": "no daemon"})
        node.object.wait_for_condition("CNIPluginReady", "False", reason, saying="no daemon")
    node.write("/error", {"code": 4, "msg": "unknown CNI_COMMAND: STATUS"})
    wait_for_probe(agent, "node/status", "skipped")
    node.remove("/error")
    node.object.wait_for_condition("CNIPluginReady", "True")
    node.object.wait_for_taints()
    assert {line.split("|")[0] for line in node.path("/calls").read_text().splitlines()} == {
        "VERSION",
        "STATUS",
    }


def test_status_is_not_called_below_1_1_0(lab, node):
    install(node, cniVersion="1.0.0")
    node.write("/error", {"code": 50})
    assert (lab.agent(node).check()[0], calls(node, "STATUS")) == (0, [])


def test_version_is_asked_again_only_when_the_binary_changes(lab, node):
    install(node)
    lab.start_agent(node, POLL).wait_until_ready()
    node.write(f"{CONF_DIR}/99-other.conf", "{}")
    asked = len(calls(node, "STATUS"))
    wait_for(lambda: len(calls(node, "STATUS")) > asked + 3, "a few resyncs")
    assert len(calls(node, "VERSION")) == 1
    install(node)
    wait_for(lambda: len(calls(node, "VERSION")) == 2, "a second VERSION")


def test_in_a_container_status_is_believed_only_once_it_has_worked_there(lab, node):
    install(node)
    node.write("/error", {"code": 50, "msg": "cannot find the daemon's socket"})
    agent = lab.start_agent(node, POLL, environment={"NETREADY_HOST_MOUNTS": f"{CONF_DIR}:{BIN_DIR}"})
    wait_for_probe(agent.wait_until_ready(), "node/status", "skipped")
    node.remove("/error")
    wait_for_probe(agent, "node/status", "pass")
    node.write("/error", {"code": 50})
    node.object.wait_for_condition("CNIPluginReady", "False")
    agent.stop()
    wait_for_probe(agent.start(), "node/status", "fail")


def needing_another_loader():
    with open("/bin/true", "rb") as file:
        program = file.read()
    assert b"/ld-" in program
    return program.replace(b"/ld-", b"/xx-", 1)


@pytest.mark.parametrize(
    ("content", "mode", "code"),
    [
        pytest.param(needing_another_loader, 0o755, 0, id="needs the host's loader"),
        pytest.param(lambda: b"#!/no/such/shell\n", 0o755, 0, id="needs the host's shell"),
        pytest.param(lambda: needing_another_loader()[:3000], 0o755, 1, id="truncated"),
        pytest.param(needing_another_loader, 0o644, 1, id="not executable"),
    ],
)
def test_a_plugin_that_cannot_run_here_fails_only_if_it_could_run_nowhere(lab, node, content, mode, code):
    install(node)
    node.path(f"{BIN_DIR}/acme-cni").write_bytes(content())
    node.path(f"{BIN_DIR}/acme-cni").chmod(mode)
    found, report = lab.agent(node).check()
    assert (found, probes_of(report)["node/binaries"]["reason"]) == (
        code,
        "BinaryNotRunnable" if code else "Passed",
    )
