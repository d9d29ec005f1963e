"""Reads kubeconfigs by kubectl's rules. An agent with a service account imports none of this."""
