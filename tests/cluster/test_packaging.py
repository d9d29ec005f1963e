"""netready as pip installs it, away from the checkout. This needs no root."""

import os
import shutil
import sys

import pytest

from fulllab.images import copy_sources
from fulllab.prepare import wheelhouse
from lab import sandbox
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
