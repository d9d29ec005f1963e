"""Time, text, pacing and strict YAML. Nothing here knows of networks."""
