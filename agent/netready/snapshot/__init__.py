"""All that the probes read, in a file that gives the same verdict anywhere and holds no secret."""
