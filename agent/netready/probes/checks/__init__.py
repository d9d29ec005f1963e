"""The general checks that a profile names with `builtin`."""
