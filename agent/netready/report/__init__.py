"""The agent's report and its views, and the summaries of Nodes that several commands share."""
