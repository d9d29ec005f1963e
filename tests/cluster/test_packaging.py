"""netready away from the checkout: as pip installs it, which needs no root, and in its image."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from fulllab.images import agent_layers, copy_sources
from fulllab.prepare import obstacle, wheelhouse
from integration.vendoring import wait_for_probe
from lab import canary, sandbox, trial
from lab.cluster import Lab
from lab.networks import FLANNEL_VXLAN
from lab.process import run

pytestmark = pytest.mark.xdist_group("packaging")


def pip(*arguments):
    offline = {"PATH": os.environ["PATH"], "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheelhouse())}
    run(sys.executable, "-m", "pip", *arguments, env=offline | {"PIP_NO_CACHE_DIR": "1"})


def built_wheel(sources):
    dist = sources.with_name("dist")
    pip("wheel", "--no-deps", f"--wheel-dir={dist}", sources)
    (wheel,) = dist.iterdir()
    return wheel


def git_url(sources):
    identity = ["-c", "user.name=lab", "-c", "user.email=lab@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message=Snapshot"]):
        run("git", *command, cwd=sources, env={"PATH": os.environ["PATH"]})
    return f"git+{sources.as_uri()}"


@pytest.fixture(scope="module")
def lab():
    lab = Lab()
    yield lab
    lab.close()


@pytest.fixture(params=[built_wheel, git_url])
def installed_command(request):
    directory = sandbox.scratch()
    sources, venv = directory / "sources", directory / "venv"
    copy_sources(sources, ".gitignore")
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip(f"--python={venv}/bin/python", "install", "--no-compile", request.param(sources))
    shutil.rmtree(sources)
    yield venv / "bin/netready"
    shutil.rmtree(directory)


def test_check_and_run_work(lab, installed_command, monkeypatch):
    monkeypatch.setattr("lab.agent.NETREADY", installed_command)
    lab.reset()
    node, _ = lab.add_nodes(2, FLANNEL_VXLAN)
    # A kubeconfig and a table for the terminal need the dependencies that the daemon does without.
    agent = lab.agent(node, credentials="kubeconfig")

    code, report = agent.check()
    assert (code, report["ready"]) == (0, True)
    assert "flannel" in report["cni"]["profiles"]
    assert agent.command("check").returncode == 0

    agent.start().wait_until_ready()
    assert agent.get("/readyz")[0] == 200
    node.ip("link set flannel.1 down")
    node.object.wait_for_taints("netready/datapath")
    assert agent.stop() == 0


# In the image's root, read-only as in a pod. The lab's files stay where they are.
_ENTER = """\
#!/usr/bin/env -S unshare --mount sh -e
mount --bind -o ro {root} {root}
for shared in /proc /sys /dev /run {scratch}; do mount --rbind $shared {root}$shared; done
exec chroot {root} /opt/netready/bin/netready "$@"
"""
_PLUGIN = """
import kubernetes
from netready import Condition, passed, probe

api = kubernetes.client.CoreV1Api(kubernetes.config.new_client_from_config({kubeconfig!r}))

@probe(Condition.IPAM)
def nodes(host):
    return passed(" ".join(node.metadata.name for node in api.list_node().items))
"""


@pytest.fixture(scope="module")
def unpacked_image():
    if reason := obstacle():
        pytest.skip(reason)
    directory = sandbox.scratch()
    root, command = directory / "root", directory / "netready"
    for _, layer in agent_layers():
        layer.extraction_filter = lambda member, _: member
        layer.extractall(root)
    (root / directory.parent.relative_to("/")).mkdir(parents=True)
    command.write_text(_ENTER.format(root=root, scratch=directory.parent))
    command.chmod(0o755)
    yield command
    shutil.rmtree(directory)


@pytest.fixture
def image_command(lab, unpacked_image, monkeypatch):
    for module in ("agent", "canary"):
        monkeypatch.setattr(f"lab.{module}.NETREADY", unpacked_image)
    lab.reset()
    return unpacked_image


def test_the_image_has_bytecode_for_all_that_the_daemon_loads(lab, image_command):
    node, _ = lab.add_nodes(2, FLANNEL_VXLAN)
    trial.prepare(lab)
    flags = ["--labelled-profiles", *canary.agent_flags(), *trial.AGENT_FLAGS]
    with contextlib.closing(canary.Canary(lab, node)):
        agent = lab.start_agent(node, flags=flags, environment={"PYTHONVERBOSE": "1"}).wait_until_ready()
        node.remove("/opt/cni/bin/portmap")
        trial.TrialPod(lab, node).attempt()
        node.object.wait_for_condition("CNIConfigReady", "False")
        assert [agent.get(route)[0] for route in ("/", "/metrics", "/snapshot")] == [200] * 3
    assert agent.stop() == 0

    # Python names the file of each module that it loads.
    files = re.findall(r"# code object from '?([^'\s]+)", agent.log())
    assert any(file.startswith("/opt/netready/") and "/aiohttp/" in file for file in files)
    assert [file for file in files if not file.endswith(".pyc")] == []


def test_a_plugin_in_the_image_can_use_the_kubernetes_package(lab, image_command):
    node, site = lab.add_node(), sandbox.scratch()
    agent = lab.agent(node, {"probes": {"plugins": ["acme"]}}, credentials="kubeconfig")
    (site / "acme.py").write_text(_PLUGIN.format(kubeconfig=str(agent.directory / "kubeconfig")))
    (site / "acme-1.dist-info").mkdir()
    (site / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (site / "acme-1.dist-info/entry_points.txt").write_text("[netready.probes]\nacme = acme\n")
    agent.environment = {"PYTHONPATH": str(site)}

    assert wait_for_probe(agent.start(), "acme/nodes", "pass")["message"] == node.name
    agent.wait_until_ready()


def test_the_image_logs_in_with_a_kubeconfig(lab, image_command):
    node, token = lab.add_node(), lab.control_plane.tokens["admin"]
    version = "client.authentication.k8s.io/v1"
    credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
    user = {"exec": {"apiVersion": version, "command": "echo", "args": [json.dumps(credential)]}}
    path = lab.control_plane.write_kubeconfig(sandbox.scratch() / "kubeconfig", "")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"users": [{"name": "lab", "user": user}]}))

    assert (
        node.name
        in run(image_command, "nodes", "--kubeconfig", path, env={"PATH": os.environ["PATH"]}).stdout
    )


def test_commands_in_the_image_work(lab, image_command):
    node, values = lab.add_node(), sandbox.scratch() / "values.yaml"
    values.write_text("canary: {enabled: maybe}")

    table = lab.agent(node).command("check")
    refusal = subprocess.run([image_command, "validate", values], capture_output=True, text=True)

    assert (table.returncode, table.stderr) == (0, "")
    assert "CNIConfigReady" in table.stdout
    assert "canary.enabled" in refusal.stdout + refusal.stderr
    assert "Traceback" not in refusal.stderr
