"""scripts/publish, with the real buildah and helm, against a real registry on the sandbox's loopback."""

import json
import shutil
import tarfile
import urllib.request

import pytest
import yaml

from fulllab import helm, prepare
from fulllab.prepare import REPOSITORY
from lab import sandbox, tools
from lab.process import Process, free_ports, run

pytestmark = pytest.mark.xdist_group("packaging")

INDEXES = "application/vnd.oci.image.index.v1+json,application/vnd.docker.distribution.manifest.list.v2+json"


@pytest.fixture
def registry():
    if reason := prepare.obstacle() or (not prepare.registry() and "There is no docker-registry."):
        pytest.skip(reason)
    directory, address = sandbox.scratch(), f"127.0.0.1:{free_ports(1)[0]}"
    config = {"version": 0.1, "storage": {"inmemory": {}}, "http": {"addr": address}}
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    server = Process([prepare.registry(), "serve", directory / "config.yaml"], directory / "log")
    server.wait_until(lambda: "listening on" in server.log(), "the registry")
    yield address
    server.stop()


@pytest.fixture
def checkout():
    """With an image that runs nothing as it is built, and so needs no emulator."""
    root = sandbox.scratch()
    for part in ("scripts", "daemonset/chart"):
        shutil.copytree(REPOSITORY / part, root / part)
    (root / "daemonset/Containerfile").write_text("FROM scratch\nCOPY scripts/publish /\n")
    return root


def publish(checkout, *arguments):
    store = sandbox.scratch()
    (store / "containers.conf").write_text(f'[network]\nnetwork_config_dir = "{store}/networks"\n')
    (store / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{store}/root"\nrunroot = "{store}/run"\n'
    )
    environment = helm.environment() | {
        "TMPDIR": str(store),
        "CONTAINERS_CONF": str(store / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(store / "storage.conf"),
    }
    environment["PATH"] += f":{tools.path('crane').parent}"
    flags = ("--builder=buildah", "--plain-http")
    return run(checkout / "scripts/publish", *flags, *arguments, env=environment, check=False)


def get(registry, path):
    request = urllib.request.Request(f"http://{registry}/v2/{path}", headers={"Accept": INDEXES})
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


def fetch(registry, path):
    with get(registry, path) as response:
        return json.load(response)


def test_the_published_chart_names_the_published_image_for_both_architectures(checkout, registry):
    outcome = publish(checkout, f"{registry}/infra/", "--version=1.2.3-rc.1")

    assert outcome.returncode == 0, outcome.stderr
    images = fetch(registry, "infra/netready/manifests/1.2.3-rc.1")["manifests"]
    assert sorted(one["platform"]["architecture"] for one in images) == ["amd64", "arm64"]
    (_, _, *install) = outcome.stdout.splitlines()[-1].split()
    manifests = list(filter(None, yaml.safe_load_all(helm.helm("template", *install))))
    (agent,) = helm.only(manifests, "DaemonSet")["spec"]["template"]["spec"]["containers"]
    assert agent["image"] == f"{registry}/infra/netready:1.2.3-rc.1"


def crane(*arguments):
    return run(tools.path("crane"), *arguments, "--insecure", env=helm.environment()).stdout


def test_the_windows_image_has_the_layout_and_the_name_that_a_windows_node_needs(checkout, registry):
    # The real files need the network. tests/integration/windows runs them.
    (checkout / "scripts/windows-tree").write_text(
        "import pathlib, sys; (tree := pathlib.Path(sys.argv[1])).mkdir(); (tree / 'python.exe').touch()"
    )
    base, layer = f"{registry}/base:1", checkout / "base.tar"
    with tarfile.open(layer, "w") as archive:
        archive.addfile(tarfile.TarInfo("Files/License.txt"))
    crane("append", f"--new_layer={layer}", f"--new_tag={base}")
    crane("mutate", base, "--set-platform=windows/amd64")

    outcome = publish(checkout, registry, "--platforms=linux/amd64", f"--windows={base}")

    assert outcome.returncode == 0, outcome.stderr
    (_, _, *install) = outcome.stdout.splitlines()[-1].split()
    manifests = list(filter(None, yaml.safe_load_all(helm.helm("template", *install))))
    (agent,) = helm.only(manifests, "DaemonSet", "netready-windows")["spec"]["template"]["spec"]["containers"]
    config = json.loads(crane("config", agent["image"]))
    assert (config["os"], config["config"]["Entrypoint"][0]) == (
        "windows",
        r"%CONTAINER_SANDBOX_MOUNT_POINT%\netready\python.exe",
    )
    digest = json.loads(crane("manifest", agent["image"]))["layers"][-1]["digest"]
    with (
        get(registry, f"netready/blobs/{digest}") as blob,
        tarfile.open(fileobj=blob, mode="r|gz") as archive,
    ):
        assert {"Hives", "Files/netready/python.exe"} <= set(archive.getnames())


def test_nothing_is_pushed_if_the_image_does_not_build(checkout, registry):
    (checkout / "daemonset/Containerfile").write_text("FROM scratch\nCOPY absent /\n")

    outcome = publish(checkout, registry)

    assert outcome.returncode == 1 and "`buildah build` failed" in outcome.stderr
    assert fetch(registry, "_catalog")["repositories"] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["myname"], "is not HOST[:PORT][/PATH]"),
        (["https://registry.example.com"], "is not HOST[:PORT][/PATH]"),
        (["registry.example.com/netready:1"], "is not HOST[:PORT][/PATH]"),
        (["registry.example.com", "--version=latest"], "is not a version"),
        (["registry.example.com", "--platforms=arm64"], "is not a list"),
        (["registry.example.com", "--charts=registry.example.com/"], "would replace the image"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, cause):
    outcome = publish(REPOSITORY, "--dry-run", *arguments)

    assert outcome.returncode != 0 and cause in outcome.stderr
    assert "+ helm" not in outcome.stderr
