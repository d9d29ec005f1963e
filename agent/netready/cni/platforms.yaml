# Where distributions keep CNI files. The first whose runtime config or CNI config exists is taken;
# failing that, the standard one. One whose `hint` is not in the Node's runtime version comes after it.
- name: k3s
  hint: k3s
  confDir: /var/lib/rancher/k3s/agent/etc/cni/net.d
  binDirs: [/var/lib/rancher/k3s/data/cni, /var/lib/rancher/k3s/data/current/bin]
  containerdConfig: /var/lib/rancher/k3s/agent/etc/containerd/config.toml
- name: rke2
  hint: k3s
  containerdConfig: /var/lib/rancher/rke2/agent/etc/containerd/config.toml
- name: microk8s
  hint: containerd
  confDir: /var/snap/microk8s/current/args/cni-network
  binDirs: [/var/snap/microk8s/current/opt/cni/bin]
- name: openshift
  hint: cri-o
  confDir: /etc/kubernetes/cni/net.d
  binDirs: [/var/lib/cni/bin, /usr/libexec/cni]
- name: standard
  confDir: /etc/cni/net.d
  # Without the runtime's config to say which, a binary in any of these counts. The second is GKE's.
  binDirs: [/opt/cni/bin, /home/kubernetes/bin, /usr/libexec/cni, /usr/lib/cni]
  containerdConfig: /etc/containerd/config.toml
