"""Seeded fleets with faults, judged by the real blame, probe and damping code."""
