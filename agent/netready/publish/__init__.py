"""The agent's only writer: its Node, the budget's Leases, and Events."""
