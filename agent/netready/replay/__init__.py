"""Judges a node without access to it, from a snapshot or from a case file's description."""
