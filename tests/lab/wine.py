"""A Windows node: the Python of the Windows image under Wine, in a lab node's network namespace.

Wine is not Windows. docs/windows.md lists what these tests cannot show.
"""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from fulllab.prepare import PINS, REPOSITORY, fetch
from lab import tools
from lab.agent import Agent
from lab.process import Process, run
from lab.waiting import DEADLINE, wait_for

LABELS = {"kubernetes.io/os": "windows"}
CONTAINERD = "Program Files/containerd"
CONF_DIR, BIN_DIR = f"{CONTAINERD}/cni/conf", f"{CONTAINERD}/cni/bin"
CONFIG_FILE = f"{CONF_DIR}/10-flannel.conf"
# flannel's plugin hands the pod to win-bridge, which runs host-local.
CONFIG = {"cniVersion": "0.3.1", "name": "cbr0", "type": "flannel"}
PLUGINS = ("flannel", "win-bridge", "host-local")

# Under Wine, Python cannot write to a file that was opened for appending, as the lab's logs are.
_THROUGH_A_PIPE = ("bash", "-c", 'exec "$@" > >(cat) 2>&1', "-")
_ASSEMBLER = REPOSITORY / "scripts/windows-tree"
_STAND_INS = Path(__file__).with_name("windows")
# The tests write only below these directories of drive C.
_WRITTEN = (CONTAINERD, "k", "hns.json")


def obstacle():
    if not (shutil.which("wine") and shutil.which("wineserver")):
        return "Wine is not installed, so the Windows agent is not tested: apt-get install wine wine64"
    return None


def tree():
    digest = hashlib.sha256(_ASSEMBLER.read_bytes() + (REPOSITORY / PINS).read_bytes())
    return tools.cache() / f"windows-{digest.hexdigest()[:12]}"


def prepare():
    """This needs the machine's network, so it comes before the sandbox."""

    def assemble(directory):
        command = [sys.executable, _ASSEMBLER, directory, "--without-netready"]
        subprocess.run(command, check=True, capture_output=True, text=True)
        # Wine aborts in this module, and Python does without it.
        (directory / "DLLs/_wmi.pyd").unlink()

    if not obstacle():
        fetch(tree(), "Python for Windows", assemble)


def on_drive_z(path):
    """Wine shows the machine's own files there."""
    return f"Z:{path}".replace("/", "\\")


class Prefix:
    """Wine's drive C and registry. It can serve one network namespace at a time."""

    def __init__(self, directory):
        self.drive = directory / "drive_c"
        self.python = ["wine", tree() / "python.exe"]
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory),
            "TMPDIR": str(directory),
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(directory),
            "WINEDEBUG": "-all",
            # Wine would otherwise offer to download its .NET and its browser.
            "WINEDLLOVERRIDES": "mscoree,mshtml=",
            "PYTHONPATH": ";".join(map(on_drive_z, (REPOSITORY / "agent", _STAND_INS))),
        }
        self._log = directory / "log"

    @contextlib.contextmanager
    def serving(self, namespace):
        """Runs Wine's server and services, which see the network for every program of the prefix."""
        try:
            # The first command ends once the server listens. Both leave processes behind, which would hold
            # the pipes of run() open.
            for command in (("wineserver", "--persistent"), ("wine", "wineboot")):
                step = self.start(namespace, *command)
                wait_for(lambda step=step: not step.running, "Wine to start", 240, step.log)
                assert step.stop() == 0, step.log()
            yield self
        finally:
            for order in ("--kill", "--wait"):
                run("wineserver", order, env=self.environment, check=False, timeout=DEADLINE)
            for name in _WRITTEN:
                self.remove(name)

    def start(self, namespace, *command, **variables):
        command = (*_THROUGH_A_PIPE, *command)
        return namespace.call(lambda: Process(command, self._log, env=self.environment | variables))

    def run_python(self, namespace, *arguments, **options):
        return namespace.call(lambda: run(*self.python, *arguments, env=self.environment, **options))

    def write(self, path, content):
        """Puts a file in place atomically. Anything but text and bytes is written as JSON."""
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        staged = self.drive / "staged"
        staged.write_bytes(content.encode() if isinstance(content, str) else content)
        (self.drive / path).parent.mkdir(parents=True, exist_ok=True)
        staged.replace(self.drive / path)

    def remove(self, path):
        target = self.drive / path
        shutil.rmtree(target) if target.is_dir() else target.unlink(missing_ok=True)

    def install_cni(self, conf_dir=CONF_DIR, bin_dir=BIN_DIR):
        for name in PLUGINS:
            self.write(f"{bin_dir}/{name}.exe", program())
        self.write(f"{conf_dir}/10-flannel.conf", CONFIG)

    def set_hns(self, *networks, **behaviour):
        """Tells the stand-in in windows/sitecustomize.py what to answer."""
        self.write("hns.json", {"networks": networks, **behaviour})


def program():
    """The agent never runs a plugin on Windows, so any real program stands in for one."""
    return (tree() / "python.exe").read_bytes()


class WindowsAgent(Agent):
    """It finds its service account as in a HostProcess container."""

    def __init__(self, lab, node, prefix, *arguments, **options):
        super().__init__(lab, node, *arguments, **options)
        self._prefix = prefix
        (self.directory / "var").symlink_to(".")

    def start(self, wrapper=()):
        return super().start((*_THROUGH_A_PIPE, *wrapper))

    def _command(self, name):
        flags = ["--node-name", self.node.name, "--config", on_drive_z(self.config_file)]
        return [*self._prefix.python, "-m", "netready", name, *flags]

    def _environment(self):
        root = {"CONTAINER_SANDBOX_MOUNT_POINT": on_drive_z(self.directory) + "\\"}
        return super()._environment() | self._prefix.environment | root

    def _on_node(self, function):
        return self.node.namespace.call(function)


@contextlib.contextmanager
def windows_node(lab, prefix, **options):
    """A healthy node with flannel's files and HNS network."""
    node = lab.add_node(**options)
    node.object.patch({"metadata": {"labels": LABELS}})
    with prefix.serving(node.namespace):
        prefix.install_cni()
        prefix.set_hns({"Name": "cbr0", "Type": "L2Bridge"})
        yield node


def add_agent(lab, node, prefix, config=None, **options):
    lab.agents.append(WindowsAgent(lab, node, prefix, config, **options))
    return lab.agents[-1]
