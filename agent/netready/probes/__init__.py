"""The host in, results out. Nothing here knows of the API server."""
