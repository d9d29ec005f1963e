"""The worked example of docs/vendors.md, run as a vendor would."""

import sys
from pathlib import Path

import pytest

from fulllab.helm import helm
from integration.vendoring import daemon, probes_of, wait_for_probe
from lab import sandbox
from lab.agent import NETREADY
from lab.process import run
from lab.runtime import BIN_DIR, CONF_DIR

DOCS = Path(__file__).parents[2] / "docs"
PACKAGE = DOCS / "examples/acme-probes"
VENDOR = DOCS / "examples/acme"


@pytest.fixture
def acme(node):
    node.path(f"{BIN_DIR}/acme-cni").symlink_to("ptp")
    config = {"cniVersion": "1.0.0", "name": "acme", "type": "acme-cni", "clusterCIDR": "10.77.0.0/16"}
    node.write(f"{CONF_DIR}/00-acme.conf", config)
    return node


def test_the_guide_shows_the_files_that_are_tested():
    guide = (DOCS / "vendors.md").read_text()
    for path in (DOCS / "examples/acme.yaml", PACKAGE / "acme_probes.py"):
        assert path.read_text() in guide, path


def test_the_profile(lab, acme):
    acme.write("/etc/netready/profiles.d/acme.yaml", (DOCS / "examples/acme.yaml").read_text())
    agent = lab.start_agent(acme)
    acme.object.wait_for_taints("netready/cni", "netready/datapath")
    assert "acme-node" in wait_for_probe(agent, "acme/tunnel", "fail")["remedy"]
    acme.ip("link add acme0 up type vxlan id 7 dstport 4789", "route add 10.77.0.0/16 dev acme0")
    with daemon(acme, ("127.0.0.1", 9000)):
        acme.object.wait_for_taints()
        acme.ip("route delete 10.77.0.0/16")
        acme.object.wait_for_condition("RoutesReady", "False", "RouteMissing")


def test_the_complete_vendors_cases():
    profile = VENDOR / "chart/profile.yaml"
    run(NETREADY, "validate", profile)
    assert "PASSED  8 cases" in run(NETREADY, "test", profile, VENDOR / "cases.yaml").stdout


def test_the_complete_vendors_chart(lab, acme):
    kubeconfig = lab.control_plane.kubeconfig
    agent = lab.start_agent(acme, flags=["--labelled-profiles"]).wait_until_ready()
    helm("install", "acme", VENDOR / "chart", kubeconfig=kubeconfig)
    try:
        acme.object.wait_for_taints("netready/cni", "netready/datapath")
        assert acme.name in wait_for_probe(agent, "acme/tunnel", "fail")["remedy"]
        acme.ip("link add acme0 up type vxlan id 7 dstport 4789", "route add 10.77.0.0/16 dev acme0")
        with daemon(acme, ("127.0.0.1", 9000), body=b'{"state": "synced"}'):
            acme.object.wait_for_taints()
            acme.ip("route delete 10.77.0.0/16")
            acme.object.wait_for_taints("netready/datapath")
    finally:
        helm("uninstall", "acme", kubeconfig=kubeconfig)
    acme.object.wait_for_taints()
    assert "acme/tunnel" not in probes_of(agent.status())


def test_the_package(lab, acme):
    site = sandbox.scratch()
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        PACKAGE,
    )
    own_tests = run(
        sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", "-c", "pyproject.toml", cwd=PACKAGE
    )
    assert "2 passed" in own_tests.stdout
    acme.write("/run/acme/pool.json", {"free": 0})
    lab.start_agent(acme, {"probes": {"plugins": ["acme"]}}, environment={"PYTHONPATH": str(site)})
    acme.object.wait_for_condition("IPAMReady", "False", "PoolEmpty")
    acme.write("/run/acme/pool.json", {"free": 3})
    acme.object.wait_for_condition("IPAMReady", "True")
