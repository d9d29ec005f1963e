"""Holds the reads that only Windows has: the IP Helper API, the Host Networking Service, and its files."""
