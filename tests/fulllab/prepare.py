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
PINS = "daemonset/requirements.txt"
# The commit of the last release, from which users upgrade.
LAST_RELEASE = "003d8b8"

_SUITE, _SUITE_PYTHON = "bookworm", "3.11"
# The first Debian suite with containerd 2. It is not frozen, so the minor version is whatever it has today.
_RUNTIME_SUITE = "forky"
_DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"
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
    if not runtime().exists() and not _debian_mirrors():
        return "The cluster tier takes containerd 2 from Debian, and apt knows no mirror: apt-get update"
    return None


def prepare():
    fetch(wheelhouse(), "the pinned wheels", functools.partial(_download_wheels, REPOSITORY))
    if has_last_release():
        fetch(last_release(), "the last release from the history", _export_last_release)
        fetch(wheelhouse(last_release()), "its wheels", functools.partial(_download_wheels, last_release()))
    if not obstacle():
        fetch(base_root(), f"a Debian {_SUITE} base image", _bootstrap)
        fetch(runtime(), f"containerd from Debian {_RUNTIME_SUITE}", _unpack_runtime)
    if not promtool() and _debian_mirrors():
        fetch(tools.cache() / "promtool", "promtool", _unpack_promtool)
    if not prometheus() and _debian_mirrors():
        fetch(tools.cache() / "prometheus", "Prometheus", _unpack_prometheus)
    if not bird() and _debian_mirrors():
        fetch(tools.cache() / "bird", "BIRD", lambda directory: _unpack("bird", "usr/sbin/bird", directory))
    if not obstacle() and not registry() and _debian_mirrors():
        unpack = functools.partial(_unpack, "docker-registry", "usr/bin/docker-registry")
        fetch(tools.cache() / "registry", "an image registry", unpack)


def runtime():
    """The directory of containerd 2, its shim and ctr."""
    return tools.cache() / f"containerd-{_RUNTIME_SUITE}"


def runtime_version():
    return _run(runtime() / "containerd", "--version").split()[2].partition("+")[0]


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


def has_last_release():
    """Whether its source can be had. A shallow clone or an unpacked archive lacks that commit."""
    if last_release().exists():
        return True
    look = ["git", "-C", REPOSITORY, "cat-file", "-e", f"{LAST_RELEASE}^{{commit}}"]
    return bool(shutil.which("git")) and subprocess.run(look, capture_output=True).returncode == 0


def last_release():
    """The source tree of the last release."""
    return tools.cache() / f"release-{LAST_RELEASE}"


def wheelhouse(source=REPOSITORY):
    """Wheels to build and install a source tree offline, for this Python and for the base image's."""
    pins = (source / PINS).read_text()
    digest = hashlib.sha256(f"{pins}{_build_requirements(source)}{sys.version_info[:2]}".encode())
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


def fetch(target, what, download):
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


def _export_last_release(directory):
    directory.mkdir()
    with tempfile.NamedTemporaryFile() as archive:
        _run("git", "archive", f"--output={archive.name}", LAST_RELEASE, cwd=REPOSITORY)
        _run("tar", "--extract", f"--file={archive.name}", cwd=directory)


def _build_requirements(source):
    return tomllib.loads((source / "pyproject.toml").read_text())["build-system"]["requires"]


def _download_wheels(source, directory):
    for version in {_SUITE_PYTHON, "{}.{}".format(*sys.version_info)}:
        flags = [f"--dest={directory}", f"--python-version={version}", "--only-binary=:all:"]
        _run(
            sys.executable, "-m", "pip", "download", *flags, "-r", source / PINS, *_build_requirements(source)
        )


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


def _unpack_runtime(directory):
    # apt gets its own sources and lists, so that the machine's stay as they are.
    with tempfile.TemporaryDirectory() as state:
        source = f"deb [signed-by={_DEBIAN_KEYS}] {_debian_mirrors()[0]} {_RUNTIME_SUITE} main\n"
        Path(state, "sources.list").write_text(source)
        Path(state, "lists/partial").mkdir(parents=True)
        places = {
            "Etc::SourceList": f"{state}/sources.list",
            "Etc::SourceParts": "-",
            "State::Lists": f"{state}/lists",
            "State::Status": os.devnull,
            "Cache": state,
        }
        options = [f"--option=Dir::{name}={place}" for name, place in places.items()]
        _run("apt-get", *options, "update", "--error-on=any")
        _unpack("containerd", "usr/bin/*", directory, options)


def _unpack(package, programs, directory, apt_options=()):
    # Unpacked and not installed, since the package would start a server on this machine.
    with tempfile.TemporaryDirectory() as scratch:
        _run("apt-get", *apt_options, "download", package, cwd=scratch)
        _run("dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), scratch)
        directory.mkdir()
        for program in Path(scratch).glob(programs):
            shutil.copy(program, directory)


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
