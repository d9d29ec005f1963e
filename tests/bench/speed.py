"""How soon a fault shows, and how soon a starting agent lets pods on."""

import contextlib
import json
import os
import sys
import time

from bench.gauges import BETWEEN_FAULTS, Subject, connect, cpu_share, median_ms, rss_mib, show
from lab import sandbox
from lab.agent import DEFAULTS
from lab.nodeobject import conditions_by_type, taint_keys
from lab.process import Process, run

_LIBRARIES = "import asyncio, aiohttp, aiohttp.web, asyncinotify, msgspec, psutil, pyroute2, tenacity, yaml"


def latency(lab):
    with contextlib.closing(Subject(lab)) as subject:
        subject.start_agent()
        cause, repair = subject.faults["route"]
        gated = subject.watcher.time(cause, lambda node: "netready/datapath" in taint_keys(node))
        freed = subject.watcher.time(repair, lambda node: not taint_keys(node))
        delays, patches = {"route": [], "binary": []}, []
        # In turns, so that a busy spell of the machine's hits all three alike.
        for _ in range(8):
            patches += _bare_patches(lab, subject.peer, 5)
            for fault, found in delays.items():
                found += subject.delays_to_steering(fault, 5)
        show("a bare Node PATCH, median of 40", median_ms(patches), "ms")
        for fault, found in delays.items():
            show(f"a deleted {fault} to the soft taint, median of 40", median_ms(found), "ms")
            show("  in bare PATCHes", median_ms(found) / median_ms(patches), at_most=4)
        show("a deleted route to the hard taint, once", gated, "s")
        show("its repair to the taint lifted, once", freed, "s")
        if os.environ.get("NPD_BIN"):
            subject.agent.stop()
            for fault, found in delays.items():
                theirs = _node_problem_detector(lab, subject, fault)
                show("  times netready's delay", theirs / median_ms(found), at_least=100)


def _bare_patches(lab, node, count):
    """Adding a taint, on a connection that is already open, after the same pause as a fault."""
    connection, headers = connect(lab)
    headers |= {"Content-Type": "application/merge-patch+json"}

    def patch(taints):
        started = time.perf_counter()
        connection.request("PATCH", node.object.path, json.dumps({"spec": {"taints": taints}}), headers)
        connection.getresponse().read()
        return time.perf_counter() - started

    with contextlib.closing(connection):
        found = []
        for _ in range(count):
            patch(None)
            time.sleep(BETWEEN_FAULTS)
            found.append(patch([{"key": "bench", "effect": "NoSchedule"}]))
        patch(None)
    return found


def _node_problem_detector(lab, subject, fault):
    directory, condition = sandbox.scratch(), f"{fault.title()}Lost"
    checks = {
        "route": f'[ -n "$(ip route show {subject.peer.pod_cidrs[4]})" ]',
        "binary": f"[ -x {subject.binary} ]",
    }
    script = directory / "check.sh"
    script.write_text(f"#!/bin/sh\n{checks[fault]}\n")
    script.chmod(0o755)
    monitor = {
        "plugin": "custom",
        "pluginConfig": {"invoke_interval": "1s", "timeout": "1s"},
        "source": fault,
        "conditions": [{"type": condition, "reason": "Present", "message": "present"}],
        "rules": [{"type": "permanent", "condition": condition, "reason": condition, "path": str(script)}],
    }
    (directory / "monitor.json").write_text(json.dumps(monitor))
    plane = lab.control_plane
    command = [
        os.environ["NPD_BIN"],
        f"--config.custom-plugin-monitor={directory / 'monitor.json'}",
        f"--hostname-override={subject.node.name}",
        f"--apiserver-override={plane.url}?inClusterConfig=false&auth={plane.kubeconfig}",
    ]
    detector = subject.node.namespace.call(lambda: Process(command, directory / "log"))
    detector.wait_until(lambda: condition in subject.node.object.conditions(), "its first condition")

    def is_broken(node):
        return conditions_by_type(node["status"])[condition]["status"] == "True"

    delay = median_ms(subject.delays(fault, 20, is_broken, pause=(0.2, 1.2)))
    show("node-problem-detector at 1 s: RSS", rss_mib(detector.pid), "MiB")
    show(
        "node-problem-detector at 1 s: idle CPU",
        1000 * cpu_share(detector.pid, lambda: time.sleep(20)),
        "millicores",
    )
    show(f"node-problem-detector at 1 s: a deleted {fault} to its condition, median of 20", delay, "ms")
    detector.stop()
    return delay


def start(lab):
    imports, starts = [], []
    with contextlib.closing(Subject(lab)) as subject:
        subject.node.runtime.add_pod()
        agent = lab.agent(subject.node, DEFAULTS)
        for _ in range(15):
            started = time.perf_counter()
            # Without the interpreter's clean-up, which the agent does not wait for either.
            run(sys.executable, "-c", f"{_LIBRARIES}; import os; os._exit(0)")
            imports.append(time.perf_counter() - started)
            ours = [name for name in subject.node.object.conditions() if name.startswith("netready/")]
            if ours:
                subject.node.object.patch_conditions(*({"type": name, "$patch": "delete"} for name in ours))
            subject.node.object.add_taint("netready/starting")
            time.sleep(0.2)
            starts.append(subject.watcher.time(agent.start, lambda node: not taint_keys(node)))
            agent.stop()
    show("a process that imports the libraries, median of 15", median_ms(imports), "ms")
    show("the agent's start to the start-up taint lifted, median of 15", median_ms(starts), "ms")
    show("  times the import", median_ms(starts) / median_ms(imports), at_most=1.5)
