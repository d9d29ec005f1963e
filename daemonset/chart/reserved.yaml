# This file lists what the values may not use. The templates and `netready validate` both read it.

# A rule refuses any of its `values` that stands in the relation `if` to an entry of its `lists`, which follow
# below. A dotted key passes through lists, and paths are compared without their stray slashes and dots.
rules:
  - values: [extraArgs]
    # The agent accepts abbreviated flags.
    if: abbreviates
    lists: [flags]
    message: the chart sets {entry}; use the value {instead}
  - values: [extraVolumes.name]
    if: equals
    lists: [volumeNames]
    message: the name {value} is taken
  - values: [extraVolumeMounts.mountPath]
    if: liesIn
    lists: [mountPaths]
    message: "{entry} is the chart's; use hostMounts.add or profileConfigMaps"
  - values: [hostMounts.add, extraVolumes.hostPath.path]
    if: contains
    lists: [secretDirectories, runtimeSockets]
    message: &exposes "{value} would expose {entry}; name only the directory that a probe reads"
  - values: [hostMounts.add, extraVolumes.hostPath.path]
    if: liesIn
    lists: [runtimeSockets]
    message: *exposes

# extraArgs may not hold these flags, since other objects of the chart must agree with them.
# Each flag is followed by the value to set instead.
flags:
  --config: config
  --host-root: hostMounts
  --listen: listen
  --metrics-listen: metrics
  --canary: canary
  --trials: trial
  --labelled-profiles: labelledProfiles
  --dry-run: dryRun
  --clean-up: dryRun

# The agent's pod already has these volumes, and mounts at or below these paths.
volumeNames: [config, profiles, state, api-servers]
mountPaths: [/host, /etc/netready/config, /etc/netready/profiles, /etc/netready/api-servers, /var/lib/netready]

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
