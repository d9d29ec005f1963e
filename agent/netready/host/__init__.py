"""Reads the node, and signals when it changes. Probes see the node only through view.py."""
