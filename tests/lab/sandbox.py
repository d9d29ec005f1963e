"""Network, mount and PID namespaces around a whole run.

Nothing inside can touch the machine's links, routes, firewall or network sysctls, or reach its network. When
the run ends, however it ends, the kernel kills what is left. `python -m lab.sandbox COMMAND...` runs anything
this way.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import linux

OUTER_NETWORK = "NETREADY_LAB_OUTER_NETWORK"
_SCRATCH = "NETREADY_LAB_SCRATCH"
_INIT_PID = "NETREADY_LAB_INIT_PID"
_USER_NAMESPACE = "NETREADY_LAB_USER_NAMESPACE"

_REFUSED = """\
Cannot create the lab's namespaces ({error}).
Run as root, or allow user namespaces. On Ubuntu 23.10 and later:
  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
In a container, start it with --privileged."""


def inside():
    return os.environ.get(OUTER_NETWORK, _current_network()) != _current_network()


def require():
    if not inside():
        raise RuntimeError("the lab runs only inside its sandbox: use pytest, or call lab.sandbox.enter()")


def has_real_root():
    every_user_mapped = Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]
    return os.geteuid() == 0 and every_user_mapped


def scratch():
    """A new directory in memory, which vanishes with the sandbox."""
    require()
    return Path(tempfile.mkdtemp(dir=os.environ[_SCRATCH]))


def enter():
    """Start this program again inside a sandbox, unless it is in one. Do any downloading first."""
    if inside():
        return
    sys.stdout.flush()
    sys.stderr.flush()
    search_path = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    os.execv(sys.executable, [sys.executable, "-m", "lab.sandbox", sys.executable, *sys.orig_argv[1:]])


def isolate():
    """Give this thread, and all it starts, a network and a /run apart from the rest of the sandbox."""
    require()
    linux.unshare(linux.NEW_NET)
    linux.unshare_mounts()
    _furnish()


def join_command():
    """The command that takes another terminal into this sandbox."""
    user = " --user --preserve-credentials" if _USER_NAMESPACE in os.environ else ""
    return f"nsenter --target {os.environ[_INIT_PID]}{user} --net --mount --pid"


def _current_network():
    return os.readlink("/proc/thread-self/ns/net")


def _furnish():
    linux.mount("tmpfs", "/run")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def _become_root():
    user, group = os.geteuid(), os.getegid()
    linux.unshare(linux.NEW_USER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    os.environ[_USER_NAMESPACE] = "1"


def _supervise(child):
    """Reap orphans and pass signals on until the child ends, and return its exit code."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: os.kill(child, received))
    # Ctrl-C already reaches the whole process group.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        ended, status = os.wait()
        if ended == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def _be_init(command, directory):
    linux.die_with_parent(signal.SIGKILL)
    # Until /proc is replaced, it still shows this process's number on the outside.
    os.environ[_INIT_PID] = os.readlink("/proc/self")
    os.environ[_SCRATCH] = directory
    if _USER_NAMESPACE in os.environ:
        # Programs take this user for root, and would trip over the real root's files in /tmp.
        os.environ["TMPDIR"] = directory
    try:
        linux.unshare(linux.NEW_NET)
        linux.unshare_mounts()
        linux.mount("proc", "/proc")
        linux.mount("tmpfs", directory)
        _furnish()
    except OSError as error:
        print(_REFUSED.format(error=error), file=sys.stderr)
        return 1
    return _supervise(os.posix_spawnp(command[0], command, os.environ))


def _run(command):
    os.environ[OUTER_NETWORK] = _current_network()
    os.environ.pop(_USER_NAMESPACE, None)
    # An ordinary user's PATH often leaves out the directories that hold ip and nft.
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    try:
        if os.geteuid() != 0:
            _become_root()
        linux.unshare(linux.NEW_PID)
    except OSError as error:
        sys.exit(_REFUSED.format(error=error))
    with tempfile.TemporaryDirectory(prefix="netready-lab-") as directory:
        init = os.fork()
        if init == 0:
            os._exit(_be_init(command, directory))
        return _supervise(init)


if __name__ == "__main__":
    sys.exit(_run(sys.argv[1:]))
