"""Each recording of a real CNI, rebuilt in a namespace, must get the verdict that its truth.json names."""

import contextlib
import json

import pytest

from integration.scenarios.rebuilt.rows import default_mounts
from lab.recorded.daemons import BIRD_SOCKET, Listeners, recorded_answers, when_it_worked
from lab.recorded.folders import FOLDERS
from lab.recorded.node import recorded_node
from lab.waiting import wait_for
from netready.names import MEMORY_ANNOTATION

VERDICTS = {"ready": {True}, "not ready": {False}, "either": {True, False}}
OPTIONAL = (9099, 9879, BIRD_SOCKET)


def remember_answers(lab, node, answers):
    """Runs an agent while the daemons work. What it has seen stays on the Node."""
    with contextlib.closing(Listeners(node, when_it_worked(answers))):
        agent = lab.start_agent(node, {"taints": {"enabled": False}})
        status = agent.wait_for_status(
            lambda status: (
                status["conditions"] and all(one["reason"] != "Pending" for one in status["probes"])
            ),
            "every probe's answer",
        )
        # BIRD is asked after the others, so it may come in a later write.
        has_session = any(one["message"] == "a BGP session is established" for one in status["probes"])
        last = "BIRD" if has_session else '"endpoint"'
        wait_for(
            lambda: last in node.object.get()["metadata"].get("annotations", {}).get(MEMORY_ANNOTATION, ""),
            "the agent to remember",
        )
        agent.stop()


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_verdict(lab, folder):
    truth, answers = json.loads((folder / "truth.json").read_text()), recorded_answers(folder)
    with recorded_node(lab, folder) as node:
        # The past matters only for an endpoint that can be turned off, and that gives no good answer now.
        optional = {address: texts for address, texts in answers.items() if address in OPTIONAL}
        if truth["answeredBefore"] and optional != when_it_worked(optional):
            remember_answers(lab, node, answers)
        with contextlib.closing(Listeners(node, answers)):
            environments = [None]
            if truth["inference"] == "ready" and any(isinstance(address, str) for address in answers):
                # The chart mounts no daemon's socket by default. Seeing less must raise no false alarm.
                environments.append({"NETREADY_HOST_MOUNTS": ":".join(default_mounts())})
            for environment in environments:
                _, report = lab.agent(node, environment=environment).check()
                odd = [probe for probe in report["probes"] if probe["result"] not in ("pass", "skipped")]
                assert report["ready"] in VERDICTS[truth["inference"]], odd
