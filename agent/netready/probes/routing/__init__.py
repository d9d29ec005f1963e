"""Probes of the routes to this node's pods, to its peers' pods, and to anywhere else."""
