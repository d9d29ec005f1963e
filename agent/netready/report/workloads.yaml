# `netready preflight` and the controller recognise a workload by matching these patterns against its name and its images.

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

# The controller trusts such a name without the host's network only in these namespaces, where no tenant runs pods.
namespaces:
  - kube-system|kube-flannel|kube-ovn|ovn-kubernetes
  - calico-system|tigera-operator|cilium|cilium-system
  - istio-system|linkerd-cni|sriov-network-operator|nvidia-network-operator
  - openshift-(multus|network-operator|ovn-kubernetes|sdn|sriov-network-operator)

# These belong to the products above, but no pod's network waits for them.
bystanders:
  - whisker|goldmane|calico-apiserver|csi-node-driver
  - hubble
  - antrea-ui
  - kube-ovn-pinger|kube-ovn-monitor
  - exporter

# A workload that writes to one of these host directories installs a CNI, whatever its name is.
cniDirectories:
  - /cni/(net\.d|bin)/?$
  - ^/(etc|opt)/cni/?$
  - /args/cni-network/?$
  - /k3s/data/(cni|current/bin)/?$

# This is also matched against a container's command. It leaves out OpenShift's
# cluster-autoscaler-operator, which only starts an autoscaler.
autoscaler:
  - cluster-autoscaler(-(amd64|arm64|s390x))?($|[:@][^/]*$)
