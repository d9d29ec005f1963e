"""Reads the node and signals change. Probes see it through `view.Host` alone."""

from netready.host.linux import lazy_pyroute2

lazy_pyroute2.defer_init()
