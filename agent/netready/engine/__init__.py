"""Works out which probes apply to the node, and runs each again when what it read has changed."""
