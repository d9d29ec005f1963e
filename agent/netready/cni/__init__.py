"""Finds, selects and parses CNI config as the container runtime does."""
