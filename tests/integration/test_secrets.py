"""The real agent and API server. unit/engine/test_secrets.py tries many more places and values."""

import json

from integration.faults import CNI_TAINT
from integration.test_bundle import bundle
from integration.test_from_a_laptop import results
from integration.test_snapshot import replayed
from integration.test_trials import convict, start, with_trials  # noqa: F401
from integration.vendoring import ProbeDir, profile, wait_for_probe
from lab.planted import Planted
from lab.runtime import BIN_DIR
from lab.trial import TrialPod
from lab.waiting import wait_for

PLUGIN = """#!/bin/sh
[ $CNI_COMMAND = VERSION ] && echo '{"supportedVersions": ["0.3.1", "0.4.0", "1.0.0", "1.1.0"]}' && exit
[ $CNI_COMMAND = ADD ] || exit 0
echo '%s'
exit 1
"""


def test_no_secret_leaves_the_node(lab, node):
    planted = Planted(1)
    config = node.network.config(node)
    config["plugins"].append({"type": "acme", "psk": planted.word("psk"), "blob": planted["blob"]})
    node.write(node.network.config_file, config)
    said = f"{planted['psk']} is refused by https://me:{planted.word('url')}@ipam.example"
    node.write(f"{BIN_DIR}/acme", PLUGIN % json.dumps({"code": 11, "msg": said}))
    node.path(f"{BIN_DIR}/acme").chmod(0o755)
    node.write("/run/acme/state", "starting")
    script = {
        "command": ["sh", "-c", 'printf "cannot log in with %s" "$A"; exit 1'],
        "env": {"A": planted["env"]},
    }
    directory = ProbeDir(
        acme=profile(
            {"name": "script", "condition": "RoutesReady", "exec": script},
            {
                "name": "fact",
                "severity": "warn",
                "file": {"path": "/run/acme/state", "contains": "${config.blob}"},
            },
            match={"pluginType": "acme"},
        ),
        typo=profile({"http": {"url": f"htp://me:{planted.word('typo')}@a/"}}, name="typo"),
    )
    agent = start(lab, node, {}, *directory.flags, "--log-level=debug")
    lab.kubelet(node).logs[lab.give_pod(agent)["metadata"]["name"]] = agent.log
    node.object.patch({"metadata": {"annotations": {"netready/trial-request": "1"}}})
    convict(TrialPod(lab, node), agent)
    readable = "${config.psk} is refused by https://REDACTED@ipam.example"
    wait_for_probe(agent, "trial/sandbox", "fail", saying=readable)
    wait_for(lambda: CNI_TAINT in node.object.taints(), "the taint")
    for words in (readable, "cannot log in with REDACTED"):
        wait_for(lambda words=words: words in str(node.object.events()), f"an Event with {words}")

    files, _ = bundle(lab, node.name)
    routes = ("/", "/readyz", "/status", "/proof", "/snapshot", "/metrics")
    outputs = {route: agent.get(route)[1] for route in routes} | files
    outputs |= {"Node": node.object.get(), "Events": node.object.events(), "log": agent.log()}
    assert {name: found for name, one in outputs.items() if (found := planted.found_in(one))} == {}
    assert "${config.blob}" in str(outputs["Node"]) and readable in outputs["log"]
    assert "is refused by" in outputs["cluster/sandbox-events.json"]
    replay = replayed(outputs[f"nodes/{node.name}/snapshot.json"])[1]
    assert results(replay) == results(agent.status())
