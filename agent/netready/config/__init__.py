"""The agent's settings, and reloading them while it runs."""
