"""Probes of the CNI config, its binaries, and whether the next pod would get an address."""
