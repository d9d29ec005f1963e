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
    "There is no kubelet",
    "3: 3 ready",
    "node-2 is suspect",
    "and blames node-2.",
    "node-2 is gated",
    "does not reach its peers",
    "ready node-1 1 warning",
    "NOT READY node-2: this node does not forward its pods' packets",
    "Rule: nft table inet",
    ", 0 to node-2,",
    "asks for node-2 is Pending",
    "node-2 has no taint",
    "a new pod reaches its peers",
    "is scheduled to node-2",
    "during this fault: node-2.",
    "node-3 is suspect",
    "node-3 is gated",
    "does not reach its peers",
    "PeerRoutesMissing on 1: node-3",
    "node-3 has no taint",
    "a new pod reaches its peers",
    "during this fault: node-3.",
]
# These are the reasons for the faults that the reader is invited to make, in their order.
SUGGESTED_FAULTS = ["LargePacketsLost", "PeerRoutesMissing", "BinaryNotRunnable"]


def comparable(text):
    """Leaves out the times, which differ from run to run, and the line breaks, which follow from them."""
    return " ".join(re.sub(r"After [\d.]+ m?s:", "After:", text).split())


def assert_says_in_order(output, passages):
    rest = comparable(output)
    for passage in map(comparable, passages):
        _, found, rest = rest.partition(passage)
        assert found, f"{passage!r} is missing or out of order in:\n{output}"


def follow_the_suggestions(output):
    looking, breaking = (
        re.findall(r"^  (lab\b.*)", part, re.MULTILINE) for part in output.split("\nBreak node-1")
    )
    definition, nodes, explain, *others = looking

    def paste(line):
        return run("sh", "-c", f"{definition}\n{line}").stdout

    assert "3: 3 ready" in paste(nodes)
    for line in others:
        assert "netready/RoutesReady" in paste(line)
    for reason, fault, repair in zip(SUGGESTED_FAULTS, breaking[::2], breaking[1::2], strict=True):
        paste(fault)
        wait_for(lambda r=reason: f"({r})" in paste(explain), reason, explain=lambda: paste(explain), every=2)
        paste(repair)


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
        assert_says_in_order(demo.log(), STORY)
        (excerpt,) = (block.text for block in blocks("README.md") if block.language == "text")
        assert_says_in_order(demo.log(), re.split(r"^ *\.\.\.$", excerpt, flags=re.MULTILINE))
        follow_the_suggestions(demo.log())
    finally:
        code = demo.stop(signal.SIGTERM)
    assert code == 0, demo.log()
