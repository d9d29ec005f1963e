"""States of a node, each with the verdict that the agent must reach and the truth that the lab must measure.

Every module here but `table` and `printed` is a theme with a list of `ROWS`, and is found by itself.
"""
