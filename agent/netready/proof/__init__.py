"""Proof by real packets: the canary's and the trial pod's programs, the agent's end, and a trial's states."""
