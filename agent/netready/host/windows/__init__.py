"""The reads that only Windows has: the IP Helper API, the Host Networking Service, and paths with drives."""
