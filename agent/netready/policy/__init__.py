"""Pure decisions: results, the Node and the time in; conditions, taints and labels out."""
