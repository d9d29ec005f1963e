"""etcd, a real kube-apiserver and, on request, a real scheduler."""

import http.client
import json
import secrets

from lab import sandbox, tools
from lab.api import Api, ApiError
from lab.process import Process, free_ports, run
from lab.recorded.folders import FOLDERS, api_address

SERVICE_CIDRS = {4: "10.96.0.0/16", 6: "fd00:10:96::/112"}
SERVICE_IP = "10.96.0.1"

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}
_MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
# Only the controller manager would ever lift the not-ready taint that this plugin adds.
WITHOUT_CONTROLLERS = ("--disable-admission-plugins=TaintNodesByCondition",)


def url(host, port):
    return f"https://[{host}]:{port}" if ":" in str(host) else f"https://{host}:{port}"


class ControlPlane:
    """Listens on the switch's own addresses.

    `users` maps more user names to their groups; their tokens are then in `tokens`. `flags` go to the API
    server after the usual ones.
    """

    def __init__(self, switch, users=None, flags=WITHOUT_CONTROLLERS):
        self.directory = sandbox.scratch()
        self.addresses = switch.gateways
        self.port, self.etcd_port, self._etcd_peer_port = free_ports(3)
        self.url = url(self.addresses[4], self.port)
        # Self-signed, so the serving certificate is its own authority.
        self.ca_file = self.directory / "serving.crt"
        self.key_file = self.directory / "serving.key"
        self.service_account_key = self.directory / "service-accounts.key"
        self._flags = flags
        self._processes = {}
        self._write_keys()
        self.tokens = self._write_tokens({"admin": ["system:masters"], **(users or {})})
        (self.directory / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
        self.kubeconfig = self.write_kubeconfig(self.directory / "admin.kubeconfig", self.tokens["admin"])
        self.api = Api(self.addresses[4], self.port, self.ca_file, self.tokens["admin"])

    def start(self):
        """Start etcd and the API server, unless they are running, and wait until they serve."""
        self._launch("etcd", self._etcd_flags())
        self._launch("kube-apiserver", self._api_server_flags()).wait_until(self._ready, "the API server")
        return self

    def start_scheduler(self):
        self.start_component("kube-scheduler")

    def start_component(self, program, *flags):
        """Start the scheduler or the controller manager."""
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        return self._launch(program, [*common, *flags])

    def stop(self, program="kube-apiserver"):
        """Kill one program. etcd keeps the data, so `start` brings the same cluster back."""
        if program in self._processes:
            self._processes.pop(program).stop()

    def close(self):
        for program in reversed(list(self._processes)):
            self.stop(program)

    def kubectl(self, *arguments, **options):
        cache = f"--cache-dir={self.directory / 'kubectl'}"
        return run(tools.path("kubectl"), f"--kubeconfig={self.kubeconfig}", cache, *arguments, **options)

    def write_kubeconfig(self, path, token, server=None, namespace="default"):
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [
                {"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": namespace}}
            ],
            "current-context": "lab",
        }
        path.write_text(json.dumps(config))
        path.chmod(0o600)
        return path

    def audit(self, user):
        """The API server's own record of a service account's requests, oldest first."""
        # What follows the last newline may be half written.
        lines = (self.directory / "audit.log").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if f'"username":"{user}"' in line]

    def _launch(self, program, flags):
        if program not in self._processes:
            log_file = self.directory / f"{program}.log"
            self._processes[program] = Process([tools.path(program), *flags], log_file)
        return self._processes[program]

    def _ready(self):
        try:
            return self.api.get("/readyz") and self.api.get("/api/v1/namespaces/default/services/kubernetes")
        except (OSError, ApiError, http.client.HTTPException):
            return False

    def _write_keys(self):
        addresses = [*self.addresses.values(), "127.0.0.1", SERVICE_IP, *set(map(api_address, FOLDERS))]
        names = [f"IP:{address}" for address in addresses] + ["DNS:kubernetes.default.svc"]
        for key in (self.key_file, self.service_account_key):
            run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key)
        run(
            *("openssl", "req", "-x509", "-days", "365", "-subj", "/CN=netready-lab"),
            *("-addext", f"subjectAltName={','.join(names)}", "-key", self.key_file, "-out", self.ca_file),
        )

    def _write_tokens(self, users):
        tokens = {name: secrets.token_hex(16) for name in users}
        lines = [f'{tokens[name]},{name},{name},"{",".join(groups)}"\n' for name, groups in users.items()]
        (self.directory / "tokens.csv").write_text("".join(lines))
        return tokens

    def _etcd_flags(self):
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, self._etcd_peer_port))
        return [
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        ]

    def _api_server_flags(self):
        return [
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            "--bind-address=::",
            f"--advertise-address={self.addresses[4]}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.ca_file}",
            f"--tls-private-key-file={self.key_file}",
            f"--client-ca-file={self.ca_file}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=Node,RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.service_account_key}",
            f"--service-account-signing-key-file={self.service_account_key}",
            f"--service-cluster-ip-range={','.join(SERVICE_CIDRS.values())}",
            *(_MUTATING_POLICIES if tools.HAS_MUTATING_POLICIES else ()),
            f"--audit-policy-file={self.directory / 'audit-policy.json'}",
            f"--audit-log-path={self.directory / 'audit.log'}",
            "--audit-log-maxsize=0",
            "--allow-privileged",
            *self._flags,
        ]
