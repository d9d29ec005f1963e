"""Collects the parts of `netready bundle`."""
