"""What the cluster commands make of Nodes, pods and workloads. No I/O."""
