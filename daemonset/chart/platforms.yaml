# This file lists the host directories that the agent mounts. The kubelet creates a missing directory,
# so a preset names none below a directory that its platform keeps read-only.

# These are mounted on every platform. None of them holds a socket.
common:
  - /var/lib/cni
  - /var/lib/calico
  - /run/flannel
  - /run/netready/profiles.d

# These hold control sockets, so each is mounted only where a preset or hostMounts.daemons names it.
daemons:
  antrea: /run/antrea
  aws-node: /run/aws-node
  calico: /run/calico
  cilium: /run/cilium
  dhcp: /run/cni
  istio-cni: /run/istio-cni
  kube-ovn: /run/openvswitch
  multus: /run/multus
  ovn-kubernetes: /run/ovn-kubernetes
  terway: /run/eni

# `virtualNodes` has the labels of nodes that claim to be Linux but run no DaemonSet.
# `startupTaintNote` is printed after an install.
presets:
  kubeadm:
    paths: [/etc/cni/net.d, /opt/cni/bin, /etc/netready/profiles.d]
    runtimeConfig: [/etc/containerd, /etc/crio]
    startupTaintNote: kubeadm's nodeRegistration.taints replaces the control-plane taint, so list both there.
  kind:
    paths: [/etc/cni/net.d, /opt/cni/bin, /etc/netready/profiles.d, /run/cni-ipam-state]
    runtimeConfig: [/etc/containerd]
  k3s:
    paths:
      - /var/lib/rancher/k3s/agent/etc/cni/net.d
      # All of data/ is mounted, because the plugins are absolute symlinks into a versioned directory there.
      - /var/lib/rancher/k3s/data
      # With --flannel-backend=none, k3s uses the standard directories.
      - /etc/cni/net.d
      - /opt/cni/bin
      - /etc/netready/profiles.d
    runtimeConfig: [/var/lib/rancher/k3s/agent/etc/containerd]
  rke2:
    paths: [/etc/cni/net.d, /opt/cni/bin, /etc/netready/profiles.d]
    runtimeConfig: [/var/lib/rancher/rke2/agent/etc/containerd]
  # A snap refresh moves `current`, so the agents then need a restart.
  microk8s:
    paths:
      - /var/snap/microk8s/current/args/cni-network
      - /var/snap/microk8s/current/opt/cni/bin
      # The plugins that MicroK8s brings are symlinks to here.
      - /snap/microk8s/current/opt/cni/bin
      - /var/snap/microk8s/current/var/lib/calico
    # containerd's config shares args/ with the cluster's secrets.
    runtimeConfig: []
  # It adds the ResourceQuota that GKE requires for critical pods.
  gke:
    paths: [/etc/cni/net.d, /home/kubernetes/bin]
    runtimeConfig: [/etc/containerd]
    criticalPodQuota: true
  # It leaves out Fargate nodes.
  eks:
    paths: [/etc/cni/net.d, /opt/cni/bin]
    runtimeConfig: [/etc/containerd]
    daemons: [aws-node]
    virtualNodes: {eks.amazonaws.com/compute-type: [fargate]}
  # It leaves out virtual nodes.
  aks:
    paths: [/etc/cni/net.d, /opt/cni/bin, /etc/netready/profiles.d]
    runtimeConfig: [/etc/containerd]
    virtualNodes: {type: [virtual-kubelet]}
    startupTaintNote: On AKS use --node-init-taints. A taint from --node-taints cannot be lifted.
  # The agent runs as spc_t, under the privileged security context constraint.
  openshift:
    # The plugins are in /var/lib/cni/bin, and the real network's config is under /run/multus.
    # Up to 4.19 CRI-O also looks in /usr/libexec/cni. That may be absent, and /usr is read-only.
    paths: [/etc/kubernetes/cni/net.d, /usr/libexec, /etc/netready/profiles.d]
    runtimeConfig: [/etc/crio]
    daemons: [multus, ovn-kubernetes]
    seLinuxOptions: {type: spc_t}
    securityContextConstraint: privileged
    startupTaintNote: Do not list it in a MachineSet's taints, because OpenShift keeps restoring those.
  # It mounts nothing else under /etc, because that is read-only.
  talos:
    paths: [/etc/cni/net.d, /opt/cni/bin]
    runtimeConfig: []
