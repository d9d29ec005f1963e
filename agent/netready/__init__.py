"""netready: keeps pods off Kubernetes nodes whose network is broken."""
