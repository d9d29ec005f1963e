"""The programs that run in the canary and in the trial pod."""
