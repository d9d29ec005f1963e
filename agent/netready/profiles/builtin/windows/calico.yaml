# Calico runs its IPAM plugin as a binary.
apiVersion: netready/v1
kind: Profile
name: calico
match: {pluginType: calico}
ipam: binary
