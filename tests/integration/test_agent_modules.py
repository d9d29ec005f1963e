"""What the agent leaves unloaded to stay small, and that nothing needs it. scripts/bench idle has the MiB."""

import contextlib
import subprocess
import sys
from pathlib import Path

from lab import canary, trial
from lab.networks import FLANNEL_VXLAN

# Each of these takes about 1 MiB.
COSTLY = ("psutil", "libstdc++")
_AFTER_THE_IMPORTS = """
import os
import netready.commands.run, netready.daemon.agent
from aiohttp import connector
print(len(connector._SSL_CONTEXT_VERIFIED.get_ca_certs()))
print(os.environ["SSL_CERT_FILE"], os.environ.get("FROZENLIST_NO_EXTENSIONS"))
"""


def test_a_healthy_agent_maps_no_costly_library(lab):
    node, _ = lab.add_nodes(2, FLANNEL_VXLAN)
    trial.prepare(lab)
    with contextlib.closing(canary.Canary(lab, node)):
        flags = ["--labelled-profiles", *canary.agent_flags(node), *trial.agent_flags(node)]
        agent = lab.start_agent(node, flags=flags).wait_until_ready()
        mapped = Path(f"/proc/{agent.process.pid}/maps").read_text()
    assert "aiohttp" in mapped
    assert [name for name in COSTLY if name in mapped] == []


def test_aiohttp_loads_no_ca_bundle_and_the_environment_is_put_back(lab):
    bundle = str(lab.control_plane.ca_file)
    command = [sys.executable, "-c", _AFTER_THE_IMPORTS]
    output = subprocess.check_output(command, env={"SSL_CERT_FILE": bundle}, text=True)
    assert output.splitlines() == ["0", f"{bundle} None"]
