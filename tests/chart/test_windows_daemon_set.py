"""The DaemonSet for Windows nodes. tests/chart/test_admission.py has a real API server admit it."""

from argparse import ArgumentParser

import pytest

from fulllab.helm import only, render
from netready.commands import run
from netready.kube.fleet_size import desired_agents
from netready.report import scheduling
from netready.version import __version__

ON = {"windows": {"enabled": True}}


def windows_pod(values):
    return scheduling.pod_spec(only(render(ON | values), "DaemonSet", "netready-windows"))


def test_it_adds_one_daemon_set_and_changes_nothing_else():
    before = render()

    (added,) = [manifest for manifest in render(ON) if manifest not in before]

    pod = scheduling.pod_spec(added)
    assert len(render(ON)) == len(before) + 1
    assert scheduling.is_agent(added) and scheduling.is_agent(added["spec"]["template"])
    assert pod["serviceAccountName"] == scheduling.pod_spec(only(before, "DaemonSet"))["serviceAccountName"]
    assert pod["securityContext"]["windowsOptions"]["hostProcess"] and pod["hostNetwork"]
    assert desired_agents([added | {"status": {"desiredNumberScheduled": 5}}]) == 0


def test_it_keeps_to_the_windows_nodes_among_the_selected_ones():
    pod = windows_pod({"nodeSelector": {"pool": "edge", "kubernetes.io/os": "linux"}, "preset": "aks"})

    def runs_on(**labels):
        labels = {"kubernetes.io/os": "windows", "pool": "edge"} | labels
        return not scheduling.unmet_labels(pod, {"metadata": {"name": "node", "labels": labels}})

    assert runs_on()
    assert not runs_on(pool="core") and not runs_on(type="virtual-kubelet")
    assert not runs_on(**{"kubernetes.io/os": "linux"})


def test_the_agent_takes_its_flags_and_finds_its_files_in_the_mounts(tmp_path):
    (container,) = windows_pod({"dryRun": True})["containers"]
    for mount in container["volumeMounts"]:
        (tmp_path / mount["mountPath"][1:]).mkdir(parents=True)
    run.add_arguments(parser := ArgumentParser())

    flags = parser.parse_args(
        word.replace("%CONTAINER_SANDBOX_MOUNT_POINT%", str(tmp_path)) for word in container["args"][1:]
    )

    assert flags.dry_run and not (flags.canary or flags.trials or flags.labelled_profiles or flags.probe_dir)
    assert flags.config == f"{tmp_path}/etc/netready/config/config.yaml"


@pytest.mark.parametrize(
    ("linux", "windows", "ending"),
    [
        ({"digest": "sha256:" + "0" * 64}, {}, f":{__version__}-windows"),
        ({"tag": "1"}, {}, ":1-windows"),
        ({}, {"tag": "own"}, ":own"),
        ({}, {"tag": "own", "digest": "sha256:" + "1" * 64}, "@sha256:" + "1" * 64),
    ],
)
def test_its_image(linux, windows, ending):
    (container,) = windows_pod({"image": linux, "windows": {"enabled": True, "image": windows}})["containers"]

    assert container["image"] == f"registry.example.com/netready{ending}"
