# This file lists what the values may not use. The templates and `netready validate` both read it.

# extraArgs may not hold these flags, since other objects of the chart must agree with them.
# Each flag is followed by the value to set instead.
flags:
  --config: config
  --host-root: hostMounts
  --listen: listen
  --metrics-listen: metrics
  --canary-listen: canary
  --trial-listen: trial
  --watch-pods: trial.watchPods
  --labelled-profiles: labelledProfiles
  --dry-run: dryRun
  --clean-up: dryRun

# The agent's pod already has these volumes, and mounts at or below these paths.
volumeNames: [config, profiles, state]
mountPaths: [/host, /etc/netready/config, /etc/netready/profiles, /var/lib/netready]

# These host directories hold secrets. A mount may lie inside one, but may not be one or contain one.
secretDirectories: [/etc, /run, /var/lib, /etc/kubernetes/pki, /var/lib/kubelet]
# A runtime's socket gives root on the node. A mount may not be, contain or lie inside any of these paths.
runtimeSockets:
  - /run/containerd
  - /run/crio
  - /run/cri-dockerd.sock
  - /run/docker.sock
  - /run/k3s/containerd
  - /var/snap/microk8s/common/run/containerd.sock
