"""Decides when a node needs a trial pod, and what its result means. Nothing here does I/O."""
