"""Decides a Node's conditions, taints and labels from the probes' results, the Node and the time.

Nothing here does I/O.
"""
