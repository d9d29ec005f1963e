"""The benchmarks of scripts/bench. Each takes a lab and prints its figures beside their targets."""
