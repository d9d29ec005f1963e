"""Implements `netready run`: it connects the agent's parts, and holds its probing loop and HTTP routes."""
