"""Runs `netready` in a fork of a process that has done its imports, which are most of a short run's CPU time.

Most integration tests start it this way. The tests of the process itself, the cluster tests, the demo and the
benchmarks start the installed command.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
from multiprocessing import forkserver
from multiprocessing.connection import Connection

from lab import linux, sandbox
from lab.process import Process
from lab.waiting import DEADLINE

_CONTEXT = multiprocessing.get_context("forkserver")
_PRELOADED = ("netready.daemon.agent", "netready.host.linux.machine", "netready.commands.check")


def start_fork_server():
    """Call it outside any node, whose namespaces the server would keep alive."""
    sandbox.require()
    _CONTEXT.set_forkserver_preload([__name__, *_PRELOADED])
    forkserver.ensure_running()


class Forked(Process):
    """Like any child, it starts in the network and mount namespaces of the calling thread."""

    def __init__(self, command, log_file, env, output_file=None):
        self.log_file = log_file
        log_file.touch()
        # multiprocessing hands a Connection's descriptor to the child, whatever it is open on.
        network, mounts = (
            Connection(os.open(f"/proc/thread-self/ns/{kind}", os.O_RDONLY)) for kind in ("net", "mnt")
        )
        arguments = [str(word) for word in command], env, network, mounts, output_file or log_file, log_file
        self._child = _CONTEXT.Process(target=_become, args=arguments, daemon=True)
        with network, mounts:
            self._child.start()
        self.pid = self._child.pid

    @property
    def running(self):
        return self._child.is_alive()

    def send(self, number):
        if self.running:
            os.kill(self.pid, number)

    def stop(self, number=signal.SIGKILL):
        self.send(number)
        return self.wait(DEADLINE)

    def wait(self, timeout=None):
        self._child.join(timeout)
        if self.running:
            raise TimeoutError(f"still running after {timeout} s:\n{self.log()[-4000:]}")
        return self._child.exitcode


def run_forked(*command, env):
    directory = sandbox.scratch()
    child = Forked(command, directory / "errors", env, directory / "output")
    code = child.wait()
    return subprocess.CompletedProcess(command, code, (directory / "output").read_text(), child.log())


def _become(command, environment, network, mounts, output_file, log_file):
    from netready.commands import main

    os.setsid()
    for descriptor, path in enumerate((output_file, log_file), 1):
        with open(path, "ab") as file:
            os.dup2(file.fileno(), descriptor)
    with network, mounts:
        linux.join_network(network.fileno())
        linux.join_mounts(mounts.fileno())
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command
    sys.exit(main())
