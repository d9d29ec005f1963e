"""What only root on the node can read, for `netready check`. A hint never changes a verdict."""
