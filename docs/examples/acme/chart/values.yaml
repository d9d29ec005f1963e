netready:
  # Turn it off in a cluster that has no such namespace.
  enabled: true
  namespace: netready
