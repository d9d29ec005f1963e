"""Reconstructions of CNIs that cannot run here: their files, links, routes, annotations and listeners."""
