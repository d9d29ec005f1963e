"""The demo, followed as a reader would follow it."""

import os
import re
import signal
import sys

from lab import sandbox
from lab.manual_pages import ROOT, blocks, commands_under
from lab.process import Process, run
from lab.waiting import wait_for

DEMO, TEST = (line.split()[0] for line in commands_under("README.md", "netready"))

STORY = [
    "netready/starting",
    "a new pod reaches its peers",
    "ip route delete",
    "netready/suspect",
    "10 go to node-2 and 0 to node-1",
    "does not reach its peers",
    "netready/datapath",
    "pod/web is Pending",
    "ip route replace",
    "a new pod reaches its peers",
    "pod/web is placed on node-1",
]


def without_times(text):
    return re.sub(r"\d+ m?s\b", "", text)


def test_ci_runs_the_readmes_test_command():
    assert (ROOT / ".ci/run").read_text().splitlines()[-1].split()[0] == TEST


def test_the_demo_tells_its_story_and_its_suggestions_work(tmp_path):
    # Without the marker, the demo builds a sandbox of its own inside this one.
    environment = {name: value for name, value in os.environ.items() if name != sandbox.OUTER_NETWORK}
    demo = Process(
        [ROOT / DEMO, "--keep"], tmp_path / "output", env=environment | {"NETREADY_VENV": sys.prefix}
    )
    try:
        demo.wait_until(lambda: "\nReady." in demo.log(), "the end of the tour", timeout=240)
        assert re.search(".*".join(STORY), demo.log(), re.DOTALL), demo.log()
        (excerpt,) = (block.text for block in blocks("README.md") if block.language == "text")
        assert without_times(excerpt) in without_times(demo.log())
        definition, *suggestions = re.findall(r"^  (lab\b.*)", demo.log(), re.MULTILINE)

        def follow(hint):
            line = next(line for line in suggestions if hint in line)
            return run("sh", "-c", f"{definition}\n{line}").stdout

        assert "netready/PodNetworkReady" in follow("describe node")
        assert "RoutesReady" in follow("netready check")
        follow("chmod -x")
        wait_for(lambda: re.search(r"Taints: +netready/(suspect|cni)", follow("describe node")), "the taint")
    finally:
        code = demo.stop(signal.SIGTERM)
    assert code == 0, demo.log()
