"""The shipped `netready` command, run on a lab node."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

import yaml

from lab import accounts, sandbox
from lab.controlplane import url
from lab.forked import Forked, run_forked
from lab.nodeobject import conditions_by_type, explains
from lab.process import Process, run
from lab.waiting import wait_for

NETREADY = Path(sys.executable).with_name("netready")
PORT = 20260

# No damping, and a resync so rare that only an event can explain a new verdict.
PROMPT = {"failAfter": "0s", "recoverAfter": "0s", "resync": "1h", "heartbeat": "1h"}
# A config that leaves the timing as shipped.
DEFAULTS = {"timing": None}

_WRITE_VERBS = ("create", "update", "patch", "delete")


class Agent:
    """`config` is the config file's content, with `timing` laid over PROMPT unless it is None.

    `credentials` is "in-cluster", "kubeconfig" or None. `port` names another way to the API server.
    """

    port = PORT

    def __init__(
        self, lab, node, config=None, flags=(), credentials="in-cluster", port=None, environment=None
    ):
        self.node = node
        self.user = lab.accounts.user(self._account)
        self.process = None
        self.directory = sandbox.scratch()
        self.config_file = self.directory / "config.yaml"
        self._lab = lab
        self.flags = flags
        self.environment = environment or {}
        self._credentials = credentials
        self._server = (node.gateways[node.families[0]], port or lab.control_plane.port)
        self._account_dir = self.directory / "run/secrets/kubernetes.io/serviceaccount"
        self._account_dir.mkdir(parents=True)
        shutil.copy(lab.control_plane.ca_file, self._account_dir / "ca.crt")
        (self._account_dir / "namespace").write_text(accounts.NAMESPACE)
        self.configure(config or {})
        if credentials:
            self.rotate_token()

    @property
    def _account(self):
        return self.node.name

    def configure(self, config):
        timing = config.get("timing", {})
        self.write_config(yaml.safe_dump({**config, "timing": {} if timing is None else PROMPT | timing}))

    def write_config(self, text):
        # As the kubelet does it. An agent that read the file while it was empty would take the defaults.
        staged = self.directory / "config.new"
        staged.write_text(text)
        staged.replace(self.config_file)

    def rotate_token(self):
        """Revoke the agent's token and give it a new one."""
        self.install_token(self._lab.accounts.issue_token(self._account))

    def install_token(self, token):
        staged = self.directory / "token"
        staged.write_text(token)
        staged.replace(self._account_dir / "token")
        kubeconfig = self.directory / "kubeconfig"
        self._lab.control_plane.write_kubeconfig(kubeconfig, token, url(*self._server), accounts.NAMESPACE)

    def start(self, wrapper=()):
        """Start `netready run`, without waiting for it."""
        command = [*wrapper, *self._command("run"), *self.flags]
        start = Forked if self._can_fork(command) else Process
        self.process = self._on_node(lambda: start(command, self.directory / "log", env=self._environment()))
        return self

    def stop(self, number=signal.SIGTERM):
        return self.process.stop(number)

    @contextlib.contextmanager
    def paused(self):
        self.process.send(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send(signal.SIGCONT)

    def command(self, name, *flags, wrapper=()):
        """Run `netready check` or `netready snapshot` to its end."""
        command = [*wrapper, *self._command(name), *flags]
        finish = run_forked if self._can_fork(command) else partial(run, check=False)
        return self._on_node(lambda: finish(*command, env=self._environment()))

    def check(self):
        """The exit code and the report of `netready check`."""
        outcome = self.command("check", "-o", "json")
        if not outcome.stdout:
            raise RuntimeError(f"netready check exited {outcome.returncode}: {outcome.stderr}")
        return outcome.returncode, json.loads(outcome.stdout)

    def get(self, route, headers=None):
        """The status code and body of one of the agent's routes."""

        def fetch():
            with contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
            ) as connection:
                connection.request("GET", route, headers=headers or {})
                response = connection.getresponse()
                return response.status, response.read().decode()

        return self.node.namespace.call(fetch)

    def probe(self):
        """Ask /healthz as a kubelet does."""
        return self.get("/healthz", {"User-Agent": "kube-probe/1.34", "Accept": "*/*", "Connection": "close"})

    def status(self):
        return json.loads(self.get("/status")[1])

    def wait_for_status(self, accept, what):
        """Wait until `accept(status)` is truthy, and return that status."""

        def accepted():
            if not self.process.running:
                raise RuntimeError(f"the agent on {self.node.name} exited:\n{self.log()}")
            try:
                status = self.status()
            except ConnectionRefusedError:
                return None
            return accept(status) and status

        return wait_for(accepted, f"{what} on {self.node.name}", explain=self._describe)

    def wait_for_verdict(self, name, status, reason=None, saying=""):
        """Wait until the agent itself, whatever it has published, holds this view of `netready/NAME`."""

        def matches(report):
            found = conditions_by_type(report).get(f"netready/{name}", {})
            return found.get("status") == status and explains(found, reason, saying)

        return self.wait_for_status(matches, f"{name}={status} {reason or ''} {saying}")

    def wait_for_publishing(self, state):
        return self.wait_for_status(
            lambda status: status["publishing"]["state"] == state, f"publishing {state}"
        )

    def wait_until_ready(self):
        """Wait until the node is healthy and its Node object says so in every way."""
        self.wait_for_verdict("PodNetworkReady", "True")
        self.node.object.wait_for_condition("PodNetworkReady", "True")
        wait_for(lambda: "netready/pod-network" in self.node.object.labels(), "the label")
        return self

    def log(self):
        return self.process.log() if self.process else ""

    def requests(self):
        """Audit records of this agent's requests. A watch has one when it starts and one when it ends."""
        return self._lab.control_plane.audit(self.user)

    def writes(self):
        return [request for request in self.requests() if request["verb"] in _WRITE_VERBS]

    def close(self):
        if self.process:
            self.process.stop()
        shutil.rmtree(self.directory)

    def _can_fork(self, command):
        # A variable that is not netready's own may be meant for the interpreter, which a fork does not start.
        has_own_variables_only = all(name.startswith("NETREADY_") for name in self.environment)
        return self._lab.forks and has_own_variables_only and command[0] == NETREADY

    def _command(self, name):
        command = [NETREADY, name, "--node-name", self.node.name, "--host-root", self.node.root]
        command += ["--config", self.config_file]
        if self._credentials == "kubeconfig":
            command += ["--kubeconfig", self.directory / "kubeconfig"]
        return command

    def _environment(self):
        # Built from nothing, so that the user's own cluster and proxies stay out of it.
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.directory), "LANG": "C.UTF-8"}
        if self._credentials == "in-cluster":
            host, port = self._server
            environment |= {"KUBERNETES_SERVICE_HOST": str(host), "KUBERNETES_SERVICE_PORT": str(port)}
        return environment | self.environment

    def _on_node(self, function):
        binds = {"/run": self.directory / "run"} if self._credentials == "in-cluster" else None
        return self.node.namespace.call(function, binds)

    def _describe(self):
        try:
            status = self.status()
        except OSError as error:
            return f"/status: {error}"
        lines = [
            f"{probe['name']}: {probe['result']} {probe.get('reason')}: {probe.get('message')}"
            for probe in status["probes"]
            if probe["result"] != "pass"
        ]
        return "\n".join([f"ready: {status['ready']}, publishing: {status['publishing']}", *lines])
