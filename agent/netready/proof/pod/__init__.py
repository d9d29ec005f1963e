"""The program that runs in the canary and in the trial pod."""
