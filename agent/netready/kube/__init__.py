"""The API client, the readers of the cluster, and the Node's only writer."""
