"""The images that lab nodes hold: netready's own, from its Containerfile, and a busybox for other pods."""

import hashlib
import json
import os
import shutil
import tarfile

import yaml

from fulllab.prepare import REPOSITORY, base_root, locked, wheelhouse
from lab import sandbox, tools
from lab.process import run

BUSYBOX = "registry.example.com/busybox:lab"

_CONTAINERFILE = "daemonset/Containerfile"
_PACKAGE_FILES = ("pyproject.toml", "README.md", "LICENSE")


def archives(source=REPOSITORY):
    """Archives for `ctr images import`, built afresh only when something that goes into them has changed."""
    context, name = sandbox.scratch(), agent_image(source)
    copy_sources(context, ".dockerignore", source=source)
    # The upgrade test also builds the last release, whose Containerfile copies other files from here.
    not_built_in = shutil.ignore_patterns("chart", "manifests", "__pycache__")
    shutil.copytree(source / "daemonset", context / "daemonset", ignore=not_built_in)
    built = tools.cache() / "images" / _digest(context, name)
    with locked("images"):
        if not built.exists():
            _build(context, name, wheelhouse(source), built)
        os.utime(built)
        # Keep a few, as another checkout may be in the middle of a run.
        for old in sorted(built.parent.iterdir(), key=os.path.getmtime)[:-6]:
            shutil.rmtree(old)
    shutil.rmtree(context)
    return sorted(built.iterdir())


def agent_image(source=REPOSITORY):
    """The image that the chart of a source tree asks for by default."""
    chart = yaml.safe_load((source / "daemonset/chart/Chart.yaml").read_text())
    return f"registry.example.com/netready:{chart['appVersion']}"


def agent_layers():
    """Each layer of the image as an open tar file, with the step that made it. The first is the base."""
    (path,) = (one for one in archives() if one.name == "agent.tar")
    with tarfile.open(path) as image:
        (manifest,) = json.load(image.extractfile("manifest.json"))
        history = json.load(image.extractfile(manifest["Config"]))["history"]
        steps = [one["created_by"] for one in history if not one.get("empty_layer")]
        for step, name in zip(steps, manifest["Layers"], strict=True):
            with tarfile.open(fileobj=image.extractfile(name)) as layer:
                yield step, layer


def copy_sources(destination, *more_files, source=REPOSITORY):
    """Copy what the package is built from, as the working tree has it now."""
    shutil.copytree(source / "agent", destination / "agent", ignore=shutil.ignore_patterns("__pycache__"))
    for name in (*_PACKAGE_FILES, *more_files):
        (destination / name).parent.mkdir(exist_ok=True)
        shutil.copy(source / name, destination / name)


def _digest(context, name):
    digest = hashlib.sha256(name.encode())
    for path in sorted(context.rglob("*")):
        if path.is_file():
            digest.update(f"{path.relative_to(context)}\0".encode() + path.read_bytes())
    with open(__file__, "rb") as recipe:
        digest.update(recipe.read())
    return digest.hexdigest()[:12]


def _build(context, agent, wheels, destination):
    partial = destination.with_name("partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    storage = sandbox.scratch()
    # Left to itself, buildah puts a lock file in the machine's /etc/cni/net.d.
    (storage / "containers.conf").write_text(f'[network]\nnetwork_config_dir = "{storage}/networks"\n')
    (storage / "ignored").write_text("**/__pycache__\n")
    environment = os.environ | {"TMPDIR": str(storage), "CONTAINERS_CONF": str(storage / "containers.conf")}

    def buildah(*arguments):
        # In a mount namespace, so that none of its mounts outlives it.
        apart = ["unshare", "--mount"]
        flags = [f"--root={storage}/root", f"--runroot={storage}/run", "--storage-driver=overlay"]
        return run(*apart, "buildah", *flags, *arguments, env=environment).stdout

    def commit(name, root, *settings):
        container = buildah("from", "scratch").strip()
        # The public Python images have no bytecode either.
        buildah("copy", f"--contextdir={root}", f"--ignorefile={storage}/ignored", container, root, "/")
        buildah("config", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", *settings, container)
        buildah("commit", "--rm", container, name)

    commit(BUSYBOX, _busybox_root(storage / "busybox"), '--entrypoint=["/bin/sleep", "infinity"]')
    commit("localhost/base", base_root())
    buildah(
        *("bud", "--isolation=chroot", "--layers", "--pull-never", f"--tag={agent}"),
        f"--file={context / _CONTAINERFILE}",
        f"--volume={wheels}:/mnt:ro",
        "--build-arg=BASE_IMAGE=localhost/base",
        "--build-arg=PIP_FIND_LINKS=/mnt",
        "--build-arg=PIP_NO_INDEX=1",
        context,
    )
    for name, image in (("agent", agent), ("busybox", BUSYBOX)):
        buildah("push", image, f"docker-archive:{partial}/{name}.tar:{image}")
    shutil.rmtree(storage)
    partial.rename(destination)


def _busybox_root(root):
    (root / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin")
    for applet in set(run("busybox", "--list").stdout.split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    return root
