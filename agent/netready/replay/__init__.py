"""Judges a node that is not there: from a snapshot, or from a case file's description."""
