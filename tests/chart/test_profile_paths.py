"""The chart can mount whatever a built-in profile reads, and by default needs no control socket for it."""

import re

import pytest
import yaml

from fulllab.helm import CHART, render
from netready.engine.catalog import built_in
from netready.host.linux.mounts import Mounts
from netready.probes.registry import kind_of
from netready.profiles.values import each
from netready.util.paths import within

DAEMONS = list(yaml.safe_load((CHART / "platforms.yaml").read_text())["daemons"])


def mounts(values=None):
    daemon_sets = {one["metadata"]["name"]: one for one in render(values) if one["kind"] == "DaemonSet"}
    daemon_set = daemon_sets["netready"]
    volumes = daemon_set["spec"]["template"]["spec"]["volumes"]
    return [volume["hostPath"]["path"] for volume in volumes if "hostPath" in volume]


def paths():
    """Each with its probe. A path from the CNI config counts by its default, if it has one."""
    for profile in built_in().values():
        texts = [(match.file_exists or "", None) for match in each(profile.match)]
        texts += [
            (getattr(getattr(probe, kind_of(probe).key), key, None) or "", probe)
            for probe in profile.probes
            for key in ("path", "kubeconfig", "socket")
        ]
        for text, probe in texts:
            path = re.sub(r"\$\{[^{}]*:-([^{}]*)\}", r"\1", text)
            if path.startswith("/"):
                yield Mounts.tidy(path), probe


def outside(directories):
    return [(path, probe) for path, probe in paths() if not any(within(path, one) for one in directories)]


def test_every_path_can_be_mounted():
    assert len(list(paths())) >= 8
    assert outside(mounts({"hostMounts": {"daemons": DAEMONS}})) == []


@pytest.mark.parametrize("preset", ["kubeadm", "k3s", "gke", "eks", "aks"])
def test_a_probe_that_can_fail_a_node_needs_no_extra_mount(preset):
    hidden = outside(mounts({"preset": preset}))
    # A mount lets a request follow, but the kernel's table shows without one that the daemon is gone.
    listed = {path for path, probe in hidden if probe and probe.socket and probe.socket.host_network}
    blind = [
        path for path, probe in hidden if path not in listed and not (probe and probe.severity == "warn")
    ]

    assert blind == []
