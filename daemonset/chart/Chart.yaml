apiVersion: v2
name: netready
description: Keeps pods off Kubernetes nodes whose network is broken
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
