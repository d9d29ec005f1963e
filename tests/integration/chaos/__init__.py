"""A seeded storm of troubles (steps), a cluster to suffer it (world), and what must hold (rules)."""
