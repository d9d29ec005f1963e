"""A seeded storm of troubles (steps), a cluster to suffer it (world, pods), and what must hold (rules)."""
