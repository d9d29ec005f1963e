"""The probes, grouped by subject. A probe is a function: it reads the host, and returns a result."""
