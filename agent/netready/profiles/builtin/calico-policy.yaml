# Calico for policy alone, behind another vendor's plugin, as on EKS and AKS. Felix then guards that plugin's pod
# links (projectcalico/calico: felix/config/config_params.go, InterfacePrefix).
apiVersion: netready/v1
kind: Profile
name: calico-policy
match: {pluginType: [aws-cni, azure-vnet], primary: true, fileExists: /var/lib/calico/nodename}
probes:
  # /var/lib/calico/nodename outlives an uninstall of Calico, so the probe is skipped if Felix has never answered on
  # this node.
  - name: felix
    condition: CNIPluginReady
    http: {url: "http://127.0.0.1:9099/readiness", ifNeverSeen: skip}
    remedy: >-
      See whether calico-node is running and ready on this node, and read its log.
      With kubectl: `kubectl get pod -A -l k8s-app=calico-node --field-selector spec.nodeName=${node.name} -o wide`
      If Calico was removed, set its state aside too.
      On the node, as root: `mv /var/lib/calico/nodename /var/lib/calico/nodename.off`
