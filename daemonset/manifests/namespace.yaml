apiVersion: v1
kind: Namespace
metadata:
  name: netready
  labels:
    # No lower level admits the host's network or a hostPath volume.
    pod-security.kubernetes.io/enforce: privileged
