apiVersion: v2
name: netready
description: Keeps pods off Kubernetes nodes whose network is broken
type: application
version: 0.3.0  # scripts/render-manifests copies it from agent/netready/version.py.
appVersion: 0.3.0  # scripts/render-manifests copies it from agent/netready/version.py.
kubeVersion: ">=1.30.0-0"
