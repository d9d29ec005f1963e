# Under Cilium, the binary azure-ipam asks Azure's CNS daemon for addresses
# (Azure/azure-container-networking: azure-ipam/const.go).
apiVersion: netready/v1
kind: Profile
name: azure-ipam
match: {primary: true, config: {ipam.type: azure-ipam}}
ipam: binary
include: [azure-cns/*]
