"""Reads kubeconfigs and logs in by kubectl's rules. An agent with a service account imports none of this.

The `kubernetes` package renews OIDC tokens. Its loader and its plugin runner are not used, because correcting
their differences from kubectl takes more code than doing their work. Each module lists the differences that
concern it, and tests/integration/test_like_kubectl.py compares the result with the real kubectl.
"""
