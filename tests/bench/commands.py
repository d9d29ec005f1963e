"""The time of each command and HTTP route, and each command's peak RSS, in a small and a large cluster.

One node is real, with an agent, a canary, trial pods and the controller. The others are Node and Pod objects.
"""

import contextlib
import os
import statistics
import subprocess
import time
from functools import partial
from typing import NamedTuple

from bench import controller, kubelets, workloads
from bench.gauges import Watcher, cpu_seconds, median_ms, rss_mib, show
from bench.installed import AS_IN_THE_IMAGE, Installed
from fulllab import helm
from fulllab.prepare import REPOSITORY
from lab import sandbox
from lab.accounts import NAMESPACE
from lab.agent import NETREADY
from lab.cluster import Lab
from lab.controller import Controller
from lab.process import run
from netready.commands.parser import SUMMARIES
from netready.daemon import routes
from netready.names import CANARY_ANNOTATION

SMALL, MOST_MIB = 10, 250
_RUNS = int(os.environ.get("BENCH_RUNS", 3))
_REQUESTS = 20
# The other Nodes have no machine to route to.
_CONFIG = {"timing": None, "probes": {"disable": ["kindnet/peer-routes"]}}
_ACME = REPOSITORY / "docs/examples/acme"
_OTHER = "fleet-0001"

# In these, NODE stands for the real node's name.
_ON_THE_NODE = ("check", "profiles", "snapshot")
_FROM_A_LAPTOP = (
    "status node/NODE",
    "snapshot node/NODE",
    "nodes",
    "nodes -o json",
    "explain node/NODE",
    f"explain deploy/{workloads.WEB} -n {workloads.SHOP}",
    "explain pod/unplaced",
    f"release node/{_OTHER} --dry-run",
    "preflight",
    "bundle -f -",
    "bundle node/NODE -f -",
    f"override {_OTHER} --for 1h",
    f"override {_OTHER} --clear",
    "cleanup --dry-run",
    "validate chart/profile.yaml",
    "test chart/profile.yaml cases.yaml",
    "schema config",
    "completion bash",
)
_UNTIL_STOPPED = ("status node/NODE --watch", "nodes --watch", "open node/NODE --no-browser")
# A second run of these would wait for a pause between trials, or find nothing to do.
_ONCE = ("trial node/NODE", "override --all --for 1h", "override --all --clear")
_ELSEWHERE = ("run", "controller", "canary", "cleanup")


def commands():
    lines = (*_ON_THE_NODE, *_FROM_A_LAPTOP, *_UNTIL_STOPPED, *_ONCE, *_ELSEWHERE)
    if untimed := SUMMARIES.keys() - {line.split()[0] for line in lines}:
        raise RuntimeError(f"the benchmark lacks the commands {sorted(untimed)}")
    for size in (SMALL, controller.FLEET):
        with contextlib.closing(Lab()) as lab, filled(lab, size) as cluster:
            print(f"  {size:,} Nodes and {size * workloads.PODS_PER_NODE:,} pods, besides the real node")
            measure(cluster)
            uninstall(cluster)


class _Cluster(NamedTuple):
    lab: Lab
    installed: Installed
    replica: Controller
    # Closing this stops all that writes to the Nodes.
    running: contextlib.ExitStack


@contextlib.contextmanager
def filled(lab, size):
    helm.install(lab.control_plane, {})
    node, names = lab.add_node(), [f"fleet-{number:04}" for number in range(size)]
    model = controller.written_by_an_agent(lab, node)
    # No canary answers for the other Nodes, and the real node would take the blame for that.
    del model["metadata"]["annotations"][CANARY_ANNOTATION]
    workloads.prepare(lab)
    controller.register(lab, names, model)
    workloads.add_pods(lab, names)
    lab.create_pod("unplaced")
    node.register()
    with contextlib.ExitStack() as running:
        running.enter_context(kubelets.status_heartbeats(lab, names, controller.our_conditions(model)))
        replica = controller.start(lab, node)
        running.callback(replica.stop)
        controller.wait_until_done(replica.wait_until_leading())
        installed = running.enter_context(contextlib.closing(Installed(lab, node, _CONFIG)))
        running.enter_context(contextlib.closing(Watcher(lab, node))).on_change = installed.notice
        lab.give_pod(installed.agent)
        yield _Cluster(lab, installed, replica, running)


def measure(cluster):
    agent, replica = cluster.installed.agent, cluster.replica
    for line in _ON_THE_NODE:
        _time(f"{line}, on the node", lambda wrapper, line=line: agent.command(line, wrapper=wrapper))
    for line in _FROM_A_LAPTOP:
        _time(line, partial(_from_a_laptop, cluster, line))
    for line in _UNTIL_STOPPED:
        _time_first_output(cluster, line)
    _time_routes("the agent", agent, [route.path for route in routes.local(None)])
    _time_routes("the controller", replica, ["/healthz", "/metrics"])
    for line in _ONCE:
        _time(line, partial(_from_a_laptop, cluster, line), runs=1)
    pids = {
        "run": agent.process.pid,
        "controller": replica.process.pid,
        "canary": cluster.installed.canary.process.pid,
    }
    for name, pid in pids.items():
        show(f"{name}, until now", rss_mib(pid, "VmHWM"), "MiB", at_most=MOST_MIB)


def uninstall(cluster):
    cluster.running.close()
    for kind in ("daemonsets", "deployments"):
        cluster.lab.api.delete(f"/apis/apps/v1/namespaces/{NAMESPACE}/{kind}")
    workloads.remove_pods(cluster.lab, NAMESPACE)
    _time("cleanup", partial(_from_a_laptop, cluster, "cleanup"), runs=1)


def _command(cluster, line):
    return [NETREADY, *line.replace("NODE", cluster.installed.agent.node.name).split()]


def _options(cluster):
    environment = {"PATH": os.environ["PATH"], "KUBECONFIG": str(cluster.lab.control_plane.kubeconfig)}
    return {"env": environment | AS_IN_THE_IMAGE, "cwd": _ACME}


def _from_a_laptop(cluster, line, wrapper):
    return run(*wrapper, *_command(cluster, line), check=False, errors="replace", **_options(cluster))


def _time(title, start, runs=_RUNS):
    """GNU time gives the peak RSS. That of a child of this process would include this process's own."""
    figures, measured = sandbox.scratch() / "time", []
    for _ in range(runs):
        outcome = start(["time", "--quiet", "--format=%e %U %S %M", f"--output={figures}"])
        # The exit codes 1 and 3 are verdicts.
        if outcome.returncode not in (0, 1, 3) or "Traceback" in outcome.stderr:
            raise RuntimeError(f"netready {title} exited {outcome.returncode}: {outcome.stderr}")
        seconds, user, system, kib = map(float, figures.read_text().split())
        measured.append((seconds, user + system, kib / 1024))
    seconds, cpu, mib = zip(*measured, strict=True)
    _show(
        f"{title} (exit {outcome.returncode})", statistics.median(seconds), statistics.median(cpu), max(mib)
    )


def _time_first_output(cluster, line):
    started = time.monotonic()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(_command(cluster, line), **pipes, **_options(cluster)) as child:
        if not child.stdout.readline():
            raise RuntimeError(f"netready {line} ended: {child.stderr.read()}")
        seconds = time.monotonic() - started
        _show(f"{line}, to its first line", seconds, cpu_seconds(child.pid), rss_mib(child.pid, "VmHWM"))
        child.terminate()


def _show(title, seconds, cpu, mib):
    show(f"{title:<48}{seconds:7.2f} s {cpu:6.2f} s of CPU", mib, "MiB", at_most=MOST_MIB)


def _time_routes(whose, server, paths):
    for path in paths:
        delays = []
        for _ in range(_REQUESTS):
            started = time.perf_counter()
            status, _ = server.get(path)
            delays.append(time.perf_counter() - started)
        show(f"{whose}: GET {path} ({status})", median_ms(delays), "ms")
