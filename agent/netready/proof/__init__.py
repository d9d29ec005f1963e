"""Tests the pod network with real packets, from a canary pod and from fresh trial pods."""
