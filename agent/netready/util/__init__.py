"""Holds helpers for time, text, secrets, YAML and serving HTTP. None of them knows of pod networks."""
