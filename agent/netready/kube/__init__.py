"""The API client, and all that only reads from the API server."""
