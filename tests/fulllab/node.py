"""A lab node that runs containerd, the kubelet and kube-proxy, in namespaces of its own."""

import contextlib
import json
import os
import shutil
import signal
import socket
import struct
from pathlib import Path

from fulllab import images, prepare
from fulllab.cgroups import NodeCgroup
from fulllab.release import PATIENCE
from lab import tools
from lab.api import ApiError
from lab.controlplane import SERVICE_IP
from lab.node import CLUSTER_CIDRS, Node
from lab.process import Process, run

# The node's own. The rest of the machine's root is there too, read-only.
_PRIVATE = ("/etc", "/opt", "/run", "/var/lib", "/var/log")
_FROM_THE_MACHINE = ("alternatives", "group", "ld.so.cache", "os-release", "passwd", "protocols", "services")
_TOOLS = Path("/opt/lab-tools")
_SOCKET = "/run/containerd/containerd.sock"
_PROXYS_PATH = "/opt/kube-proxy"
_PROGRAMS = ("containerd", "kubelet", "kube-proxy")

# The kubelet sets these for the whole machine, so it is shown plain files that already hold what it wants.
_MACHINE_WIDE_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}

_CONTAINERD_CONFIG = f"""\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{images.BUSYBOX}"
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  conf_dir = "/etc/cni/net.d"
  bin_dir = "/opt/cni/bin"
"""

# As a CNI does. Nothing outside the nodes has a route to a pod.
_MASQUERADE = f"""\
table ip masquerade-pods {{
    chain postrouting {{
        type nat hook postrouting priority srcnat
        ip saddr {CLUSTER_CIDRS[4]} ip daddr != {CLUSTER_CIDRS[4]} masquerade
    }}
}}
"""

_KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "makeIPTablesUtilChains": False,
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    # A changed ConfigMap reaches a pod at its next sync, which by default is a minute away.
    "syncFrequency": "2s",
    "nodeStatusUpdateFrequency": "2s",
}
# With cgroupsPerQOS off, the kubelet can crash in its code for resizing a pod. From 1.35 the gate is locked.
if tools.KUBERNETES_MINOR < 35:
    _KUBELET_CONFIG["featureGates"] = {"InPlacePodVerticalScaling": False}


class KubeletNode(Node):
    """`path`, `write` and `remove` reach what the node's programs see under /etc, /opt, /run and /var.

    It runs containerd 2, or with `old_runtime` the machine's own, which on Debian 12 is 1.6.
    """

    def __init__(self, control_plane, switch, name, port, network, families, old_runtime=False):
        super().__init__(control_plane.api, switch, name, port, network, families)
        # A verdict here may wait for a trial, and that for the kubelet's retries.
        self.object.patience = PATIENCE
        self._control_plane = control_plane
        self._old_runtime = old_runtime
        self._archives = ()
        self._cgroup = None
        self._machine = None

    def boot(self, archives, taints=(), cluster_dns=()):
        """Start the node's programs. The kubelet registers with these NoSchedule taints."""
        self._write_files(taints, cluster_dns)
        self._link_proxys_nft(shutil.which("nft"))
        self.masquerade_pods()
        self._archives = archives
        self.power_on()

    def masquerade_pods(self):
        self.run("nft -f -", input=_MASQUERADE)

    @contextlib.contextmanager
    def proxy_cannot_write_rules(self):
        self._link_proxys_nft(shutil.which("false"))
        try:
            yield
        finally:
            self._link_proxys_nft(shutil.which("nft"))

    def _link_proxys_nft(self, program):
        (staged := self.root / ".nft").symlink_to(program)
        self.path(_PROXYS_PATH).mkdir(exist_ok=True)
        staged.replace(self.path(f"{_PROXYS_PATH}/nft"))

    def power_off(self):
        """Kill all of the node's processes at once, and empty /run. Its routes and its boot id stay."""
        self._machine.stop()
        self._cgroup.close()
        self._machine = self._cgroup = None
        self.remove("/run")
        self.path("/run").mkdir()

    def power_on(self):
        self._cgroup = NodeCgroup()
        (self.root / "init").write_text(self._init_script(self._archives))
        apart = "unshare --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc"
        command = ["sh", "-ec", f"{self._cgroup.join_script()}\nexec {apart} sh -e {self.root}/init"]
        self._machine = self.namespace.call(lambda: Process(command, self.root / "init.log"))

    def register(self, taints=()):
        """Wait for the kubelet's Node, and add what the cluster's network would."""
        cidrs = [str(cidr) for cidr in self.pod_cidrs.values()]
        additions = {
            "metadata": {"annotations": self.network.annotations(self)},
            "spec": {"podCIDR": cidrs[0], "podCIDRs": cidrs},
        }

        def patched():
            with contextlib.suppress(ApiError):
                return self.object.patch(additions)

        self._machine.wait_until(patched, f"the kubelet of {self.name} to register")

    def write(self, host_path, content, mode=0o644):
        super().write(host_path, content, mode)
        # containerd ignores a file that merely appears. A real installer's writes would wake it.
        os.truncate(self.path(host_path), self.path(host_path).stat().st_size)

    @contextlib.contextmanager
    def service_ip_dead(self):
        """Drop what the node sends to the API server's Service, before kube-proxy's rules translate it."""
        chain = f"chain output {{ type filter hook output priority raw; ip daddr {SERVICE_IP} drop; }}"
        self.run("nft -f -", input=f"table ip dead-service {{\n{chain}\n}}\n")
        try:
            yield
        finally:
            self.run("nft delete table ip dead-service")

    def runtime_version(self):
        return self.object.get()["status"]["nodeInfo"]["containerRuntimeVersion"].partition("://")[2]

    @contextlib.contextmanager
    def without_image(self, image):
        """No container of that image can start here, as when its registry is down. Those that run go on."""
        images_of_pods = ("ctr", f"--address={self.path(_SOCKET)}", "--namespace=k8s.io", "images")
        aside = f"{image}-aside"
        run(*images_of_pods, "tag", "--force", image, aside)
        run(*images_of_pods, "remove", image)
        try:
            yield
        finally:
            run(*images_of_pods, "tag", aside, image)

    def use_internal_loopback(self):
        """containerd then runs no loopback plugin, whose leftover result is all that shows a failed ADD."""
        self.write("/etc/containerd/config.toml", f"{_CONTAINERD_CONFIG}  use_internal_loopback = true\n")
        self.restart_runtime()

    def restart_runtime(self):
        """End this node's containerd, which then starts again. Its containers keep running."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.path(_SOCKET)))
            pid, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        os.kill(pid, signal.SIGKILL)

    def manifest_text(self):
        """Its Node, without the names of past writers and of images."""
        manifest = self.object.get()
        del manifest["metadata"]["managedFields"], manifest["status"]["images"]
        return json.dumps(manifest)

    def logs(self, lines=15):
        files = [self.path(f"/var/log/{program}.log") for program in _PROGRAMS]
        return run("tail", f"--lines={lines}", *files, check=False).stdout

    def close(self):
        if self._machine:
            self._machine.stop()
        if self._cgroup:
            self._cgroup.close()
        super().close()

    def _write_files(self, taints, cluster_dns):
        for directory in (*_PRIVATE, _TOOLS):
            self.path(directory).mkdir(parents=True, exist_ok=True)
        for name in _FROM_THE_MACHINE:
            source = Path("/etc", name)
            if source.is_dir():
                shutil.copytree(source, self.path(source), symlinks=True)
            elif source.exists():
                shutil.copy(source, self.path(source))
        self.write("/etc/hosts", f"127.0.0.1 localhost\n{self.addresses[4]} {self.name}\n")
        self.write("/etc/resolv.conf", "")
        self.write("/etc/machine-id", f"{self.port:032x}\n")
        self.write("/etc/containerd/config.toml", _CONTAINERD_CONFIG)
        registered = [{"key": key, "effect": "NoSchedule"} for key in taints]
        own = {"registerWithTaints": registered, "clusterDNS": cluster_dns, "clusterDomain": "cluster.local"}
        self.write("/etc/kubernetes/kubelet.json", json.dumps(_KUBELET_CONFIG | own))
        for program, user in (("kubelet", f"system:node:{self.name}"), ("kube-proxy", "system:kube-proxy")):
            kubeconfig = self.path(f"/etc/kubernetes/{program}.conf")
            self._control_plane.write_kubeconfig(kubeconfig, self._control_plane.tokens[user])
        for name, value in _MACHINE_WIDE_SYSCTLS.items():
            self.write(f"/sysctls/{name}", f"{value}\n")

    def _init_script(self, archives):
        kubelet, proxy = (_TOOLS / tools.path(name).relative_to(tools.cache()) for name in _PROGRAMS[1:])
        imported = [_TOOLS / archive.relative_to(tools.cache()) for archive in archives]
        address = self.addresses[4]
        if self._old_runtime:
            search_path, load = "$PATH", "ctr -n k8s.io images import"
        else:
            search_path = f"{_TOOLS / prepare.runtime().name}:$PATH"
            load = "ctr -n k8s.io images import --local"
        return f"""
            hostname {self.name}
            for name in {" ".join(_MACHINE_WIDE_SYSCTLS)}; do
                mount --bind {self.root}/sysctls/$name /proc/sys/$name
            done
            umount --lazy /sys
            mount -t sysfs sysfs /sys
            {self._cgroup.mount_script()}
            mount --bind -o ro '{tools.cache()}' {self.path(_TOOLS)}
            for directory in {" ".join(_PRIVATE)}; do mount --rbind {self.root}$directory $directory; done
            mount -o remount,bind,ro /
            mount --make-rshared /
            cd /
            export TMPDIR=/run PATH={search_path}

            # Restarted whenever it ends, as under systemd.
            while true; do containerd || sleep 1; done > /var/log/containerd.log 2>&1 &
            until [ -S {_SOCKET} ]; do sleep 0.1; done
            for archive in {" ".join(map(str, imported))}; do {load} $archive; done

            PATH={_PROXYS_PATH}:$PATH \\
            {proxy} --kubeconfig=/etc/kubernetes/kube-proxy.conf --proxy-mode=nftables --oom-score-adj=0 \\
                --cluster-cidr={CLUSTER_CIDRS[4]} --bind-address={address} --conntrack-max-per-core=0 \\
                --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 \\
                > /var/log/kube-proxy.log 2>&1 &
            # The shell stays as process 1, to reap the runtime's orphans.
            {kubelet} --config=/etc/kubernetes/kubelet.json --kubeconfig=/etc/kubernetes/kubelet.conf \\
                --node-ip={address} > /var/log/kubelet.log 2>&1 || tail /var/log/kubelet.log
        """
