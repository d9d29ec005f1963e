# Antrea's agent hands out addresses, so the runtime runs no IPAM plugin.
apiVersion: netready/v1
kind: Profile
name: antrea
match: {pluginType: antrea}
ipam: internal
