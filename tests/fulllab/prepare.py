"""What the full lab needs from the machine, and what it downloads before the sandbox cuts it off."""

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from lab import sandbox, tools

REPOSITORY = Path(__file__).parents[2]
PINS = REPOSITORY / "daemonset/requirements.txt"

_SUITE, _SUITE_PYTHON = "bookworm", "3.11"
_PACKAGES = {
    "buildah": "buildah",
    "busybox": "busybox-static",
    "containerd": "containerd",
    "ctr": "containerd",
    "debootstrap": "debootstrap",
    "iptables": "iptables",
    "nft": "nftables",
    "runc": "runc",
}
_SEARCH_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
# What a slim base image leaves out too.
_BALLAST = ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale", "usr/share/man")


def obstacle():
    """Why this machine cannot run kubelets, or None."""
    if not sandbox.has_real_root():
        return "The cluster tier runs real kubelets, which need root."
    missing = {package for name, package in _PACKAGES.items() if not shutil.which(name, path=_SEARCH_PATH)}
    if missing:
        return f"The cluster tier needs more programs: apt-get install {' '.join(sorted(missing))}"
    return None


def prepare():
    _fetch(wheelhouse(), "the pinned wheels", _download_wheels)
    if not obstacle():
        _fetch(base_root(), f"a Debian {_SUITE} base image", _bootstrap)
    if not promtool() and _debian_mirrors():
        _fetch(tools.cache() / "promtool", "promtool", _unpack_promtool)
    if not prometheus() and _debian_mirrors():
        _fetch(tools.cache() / "prometheus", "Prometheus", _unpack_prometheus)
    if not bird() and _debian_mirrors():
        _fetch(tools.cache() / "bird", "BIRD", lambda directory: _unpack("bird", "usr/sbin/bird", directory))
    if not obstacle() and not registry() and _debian_mirrors():
        unpack = functools.partial(_unpack, "docker-registry", "usr/bin/docker-registry")
        _fetch(tools.cache() / "registry", "an image registry", unpack)


def registry():
    """Its path, or None."""
    return shutil.which("docker-registry", path=tools.cache() / "registry")


def bird():
    """Its path, or None. Debian's is version 1.6, which Calico's is a fork of."""
    return shutil.which("bird", path=tools.cache() / "bird")


def promtool():
    """Its path, or None. conda-forge's Prometheus comes without it."""
    return shutil.which("promtool", path=f"{_SEARCH_PATH}:{tools.cache()}/promtool")


def prometheus():
    """Its path, or None."""
    return shutil.which("prometheus", path=f"{_SEARCH_PATH}:{tools.cache()}/prometheus")


def wheelhouse():
    """Wheels to build and install netready offline, for this Python and for the base image's."""
    digest = hashlib.sha256(f"{PINS.read_text()}{_build_requirements()}{sys.version_info[:2]}".encode())
    return tools.cache() / f"wheels-{digest.hexdigest()[:12]}"


def base_root():
    """Stands in for the public Python image, so that the lab needs no registry."""
    return tools.cache() / f"base-{_SUITE}"


@contextlib.contextmanager
def locked(name):
    tools.cache().mkdir(parents=True, exist_ok=True)
    with open(tools.cache() / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _fetch(target, what, download):
    with locked("downloads"):
        if target.exists():
            return
        print(f"Fetching {what} into {target} ... ", end="", file=sys.stderr, flush=True)
        started = time.monotonic()
        partial = target.with_name(f"{target.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        try:
            download(partial)
        except subprocess.CalledProcessError as error:
            sys.exit(f"failed:\n{error.stdout[-2000:]}{error.stderr[-2000:]}")
        partial.rename(target)
        print(f"{time.monotonic() - started:.0f} s", file=sys.stderr)


def _build_requirements():
    return tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["build-system"]["requires"]


def _download_wheels(directory):
    for version in {_SUITE_PYTHON, "{}.{}".format(*sys.version_info)}:
        flags = [f"--dest={directory}", f"--python-version={version}", "--only-binary=:all:"]
        _run(sys.executable, "-m", "pip", "download", *flags, "-r", PINS, *_build_requirements())


def _bootstrap(directory):
    # debootstrap mounts /proc and /sys in its target, and an interrupted run must not leave them there.
    apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    flags = ["--variant=minbase", "--include=python3,python3-venv"]
    _run(*apart, "debootstrap", *flags, _SUITE, directory, *_debian_mirrors()[:1])
    for ballast in _BALLAST:
        shutil.rmtree(directory / ballast)


def _unpack_promtool(directory):
    package = "promtool" if _run("apt-cache", "search", "--names-only", "^promtool$") else "prometheus"
    _unpack(package, "usr/bin/promtool", directory)


def _unpack_prometheus(directory):
    _unpack("prometheus", "usr/bin/prometheus", directory)


def _unpack(package, program, directory):
    # Unpacked and not installed, since the package would start a server on this machine.
    with tempfile.TemporaryDirectory() as scratch:
        _run("apt-get", "download", package, cwd=scratch)
        _run("dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), scratch)
        directory.mkdir()
        shutil.copy(f"{scratch}/{program}", directory)


def _debian_mirrors():
    """Those that apt uses here. With none, debootstrap has a default."""
    if not shutil.which("apt-get"):
        return []
    return _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()


def _run(*command, cwd=None):
    environment = os.environ | {"PATH": _SEARCH_PATH}
    return subprocess.run(
        command, check=True, capture_output=True, text=True, env=environment, cwd=cwd
    ).stdout
