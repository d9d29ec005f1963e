"""Reads the node and signals change. Probes see it through `view.Host` alone."""

from netready.host import lean_pyroute2

lean_pyroute2.defer_init()
