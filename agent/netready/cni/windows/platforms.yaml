# containerd's defaults on Windows (internal/cri/config/config_windows.go). Distributions that move the CNI's
# files say so in containerd's config, and the agent reads the name of that from containerd's command line.
- name: standard
  confDir: C:/Program Files/containerd/cni/conf
  binDirs: [C:/Program Files/containerd/cni/bin]
  containerdConfig: C:/Program Files/containerd/config.toml
