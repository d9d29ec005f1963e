"""Reads the node and signals change. Probes see it through `view.Host` alone."""
