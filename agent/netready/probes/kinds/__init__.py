"""The kinds of probe that a profile fills in with its own values."""
