# Patterns for a workload's name or images, by which `netready preflight` knows it.

# The pod network waits for these.
networking:
  - calico|typha|tigera|canal
  - cilium|anetd
  - flannel|kindnet|weave-net|weave-kube|\bkilo\b
  - kube-proxy|kube-router|kube-vip
  - antrea|ovn|ovs-
  - multus|whereabouts|sriov|network-operator|istio-cni|linkerd-cni
  - aws-node\b(?!-term)|amazon-k8s-cni
  - azure-cns|azure-cni
  - terway
  - netd\b
  - cloud-controller-manager|cloud-node-manager
  - \bcni\b

# Parts of those products that no pod's network waits for.
bystanders:
  - whisker|goldmane|calico-apiserver|csi-node-driver
  - hubble
  - antrea-ui
  - kube-ovn-pinger|kube-ovn-monitor
  - exporter

# Host directories. Whatever writes to one installs a CNI, under any name.
cniDirectories:
  - /cni/(net\.d|bin)/?$
  - ^/(etc|opt)/cni/?$
  - /args/cni-network/?$
  - /k3s/data/(cni|current/bin)/?$

# Also for its program. OpenShift's cluster-autoscaler-operator only starts one.
autoscaler:
  - cluster-autoscaler(-(amd64|arm64|s390x))?($|[:@][^/]*$)
