"""The full lab: a control plane with its controllers, and nodes that really run pods."""

import contextlib
import socket
from functools import partial

from fulllab import images, workload
from fulllab.node import KubeletNode
from fulllab.release import LAB_VALUES, PATIENCE, Release
from lab.canary import serving_dns_at
from lab.cluster import IPV4
from lab.controlplane import ControlPlane
from lab.networks import KIND
from lab.switch import Switch
from lab.waiting import wait_for

_API_SERVER_FLAGS = (
    "--enable-admission-plugins=NodeRestriction",
    "--kubelet-preferred-address-types=InternalIP",
)


class Cluster:
    """`prefix` begins its nodes' names, and `base_values` lie under those of each deployment."""

    forks = False

    def __init__(self, prefix="worker", base_values=LAB_VALUES, more_images=()):
        # The API server reads its tokens once, so every node that may ever join is named beforehand.
        ports = {f"{prefix}-{serial}": serial + 1 for serial in range(1, 33)}
        users = {f"system:node:{name}": ["system:nodes"] for name in ports} | {"system:kube-proxy": []}
        self._archives = [*images.archives(), *more_images]
        self._unused = iter(ports.items())
        self.switch = Switch()
        self.control_plane = ControlPlane(self.switch, users, _API_SERVER_FLAGS).start()
        self.control_plane.start_scheduler()
        self.control_plane.start_component(
            "kube-controller-manager",
            f"--root-ca-file={self.control_plane.ca_file}",
            f"--service-account-private-key-file={self.control_plane.service_account_key}",
            f"--flex-volume-plugin-dir={self.control_plane.directory / 'volume-plugins'}",
        )
        self.api = self.control_plane.api
        self.release = Release(self.control_plane, base_values)
        self.nodes = []
        self._cluster_dns, self._servers = [], contextlib.ExitStack()

    def serve_dns(self):
        """Kubelets that boot after this give their pods a Service as the nameserver."""
        address, name = self.switch.gateways[4], {"name": "kube-dns"}
        self._servers.enter_context(serving_dns_at(address, partial(socket.socket, socket.AF_INET)))
        ports = [{"port": 53, "protocol": "UDP"}]
        service = self.api.create(
            "/api/v1/namespaces/kube-system/services", {"metadata": name, "spec": {"ports": ports}}
        )
        self.api.create(
            "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices",
            {
                "metadata": name | {"labels": {"kubernetes.io/service-name": "kube-dns"}},
                "addressType": "IPv4",
                "ports": ports,
                "endpoints": [{"addresses": [str(address)]}],
            },
        )
        self._cluster_dns = [service["spec"]["clusterIP"]]

    def add_nodes(self, count, network=KIND, taints=(), with_cni=True, old_runtime=False):
        """Boot nodes that have routes to all others. Without CNI files, `restore` later brings them."""
        added = [
            KubeletNode(self.control_plane, self.switch, *next(self._unused), network, IPV4, old_runtime)
            for _ in range(count)
        ]
        self.nodes += added
        for node in added:
            if with_cni:
                network.install(node)
            node.boot(self._archives, taints, self._cluster_dns)
        for node in self.nodes:
            node.network.connect(node, self.peers(node))
        for node in added:
            node.register()
        return added

    def add_node(self, **options):
        return self.add_nodes(1, **options)[0]

    def remove_node(self, node):
        self.nodes.remove(node)
        node.close()
        node.object.delete()
        # No kubelet is left to confirm that they have stopped, and the collector takes a minute to notice.
        for pod in self.api.items(f"/api/v1/pods?fieldSelector=spec.nodeName={node.name}"):
            self.api.delete(
                "/api/v1/namespaces/{namespace}/pods/{name}?gracePeriodSeconds=0".format(**pod["metadata"])
            )

    def peers(self, node):
        return [other for other in self.nodes if other is not node]

    def restore(self, node):
        """Put back a node's uplink, CNI files and routes."""
        node.configure_uplink()
        node.network.install(node)
        node.network.connect(node, self.peers(node))

    def create_workload(self, name, node=None, **spec):
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        wait_for(lambda: self.api.items(accounts), "the controller manager to make the default account")
        return workload.Workload(self.control_plane, name, node, **spec)

    def delete_workloads(self):
        self.api.delete(workload.PODS)
        wait_for(lambda: not self.api.items(workload.PODS), "the workloads to go", PATIENCE)

    def describe(self):
        return "\n".join([self.release.describe(), *(node.logs() for node in self.nodes)])

    def close(self):
        while self.nodes:
            self.nodes.pop().close()
        self._servers.close()
        self.control_plane.close()
        self.switch.close()
