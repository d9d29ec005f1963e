"""Probes that ask a daemon, by its socket, by HTTP or by gRPC."""
