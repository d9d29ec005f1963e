"""Rebuilds a node from a recording of a real CNI."""
