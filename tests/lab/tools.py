"""The real programs that the lab runs, installed once from conda-forge into a per-user cache."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
import time
from pathlib import Path

from lab import sandbox

# A test run may name another release that conda-forge has.
KUBERNETES = os.environ.get("NETREADY_KUBERNETES") or "1.34.3"
if not re.fullmatch(r"1\.[0-9]+\.[0-9]+", KUBERNETES):
    sys.exit(f"NETREADY_KUBERNETES must be a release such as 1.30.3, not {KUBERNETES!r}.")
KUBERNETES_MINOR = int(KUBERNETES.split(".")[1])
# In beta, and so behind a feature gate. Before that there is only an alpha, which the chart does not use.
HAS_MUTATING_POLICIES = KUBERNETES_MINOR >= 34

VERSIONS = {
    "etcd": "3",
    "kubernetes-server": KUBERNETES,
    "kubernetes-client": KUBERNETES,
    "cni-plugins": "1.3.0",
    "kubernetes-helm": "4",
    "crane": "0.21",
}
ESSENTIAL = ("etcd", "kubernetes-server", "cni-plugins")

# These have to come from the distribution.
_SYSTEM_PACKAGES = {
    "time": "time",
    "ip": "iproute2",
    "bridge": "iproute2",
    "nft": "nftables",
    "openssl": "openssl",
}


def cache():
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "netready-lab"


def find(program):
    """The path of an installed program, or None."""
    candidates = (_prefix(package) / "bin" / program for package in VERSIONS if _installed(package))
    return next((candidate for candidate in candidates if candidate.exists()), None)


def path(program):
    found = find(program)
    if found is None:
        raise FileNotFoundError(f"{program} is not in {cache()}: call lab.tools.install() before the sandbox")
    return found


def cni_plugins():
    """The directory of the reference CNI plugins."""
    return _prefix("cni-plugins") / "lib/cni"


def require_system(*programs):
    search_path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    missing = {_SYSTEM_PACKAGES[name] for name in programs if not shutil.which(name, path=search_path)}
    if missing:
        packages = " ".join(sorted(missing))
        sys.exit(f"The lab needs {packages} from your distribution, such as: sudo apt-get install {packages}")


def install(packages=tuple(VERSIONS)):
    """Install what is missing. This needs the machine's network, so it comes before the sandbox."""
    if sandbox.inside():
        return
    cache().mkdir(parents=True, exist_ok=True)
    with open(cache() / "tools.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for package in packages:
            if not _installed(package):
                _install_with_progress(package)


def _prefix(package):
    return cache() / "tools" / f"{package}-{VERSIONS[package]}"


def _installed(package):
    return (_prefix(package) / ".complete").exists()


def _install_with_progress(package):
    print(f"Installing {package} into {cache()} ... ", end="", file=sys.stderr, flush=True)
    started = time.monotonic()
    try:
        asyncio.run(_download(package))
    except Exception as error:  # rattler's errors share no base class
        print(f"failed: {error}", file=sys.stderr)
        sys.exit(
            f"The lab cannot run without {package} {VERSIONS[package]}. Check that version, and the network."
        )
    (_prefix(package) / ".complete").touch()
    print(f"{time.monotonic() - started:.0f} s", file=sys.stderr)


async def _download(package):
    import rattler  # slow to import, and needed only the first time

    records = await rattler.solve(
        ["conda-forge"],
        [f"{package}={VERSIONS[package]}"],
        gateway=rattler.Gateway(cache_dir=cache() / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, _prefix(package), cache_dir=cache() / "packages", show_progress=False)
