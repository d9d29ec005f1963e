"""Probes of the node itself: its links, its files and its kernel's settings."""
