"""The agent's end of the canary and of trials."""
