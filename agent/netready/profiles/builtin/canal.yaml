# Calico's plugin over flannel's routes. Policy-only Calico has the same config, so only the file's name shows Canal
# (projectcalico/calico: manifests/canal.yaml).
apiVersion: netready/v1
kind: Profile
name: canal
podSelector: k8s-app=canal
match:
  - {pluginType: calico, config: {ipam.type: host-local}, fileName: "*canal*"}
  # Multus copies Canal's config into a file with another name, so the original file is looked for too.
  - {pluginType: calico, config: {ipam.type: host-local}, fileExists: /etc/cni/net.d/10-canal.conflist}
podLinks: ["flannel.*", "flannel-v6.*"]
include: ["flannel/overlay*", "flannel/peer-routes*", "flannel/wireguard*"]
probes:
  # A Node without flannel's annotations suggests that flannel has not started. That only warns, because flannel can be
  # told to use another prefix for them.
  - name: flannel-started
    condition: InterfacesReady
    severity: warn
    when: {nodeAnnotation: {flannel.alpha.coreos.com/backend-type: ""}}
    link: {name: flannel.1}
