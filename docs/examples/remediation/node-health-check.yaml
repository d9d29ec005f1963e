# For medik8s: the Node Health Check operator, with Self Node Remediation to reboot the node.
# To exempt a node, label it remediation.medik8s.io/exclude-from-remediation=true. That never expires, and the
# node still counts as unhealthy.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: workers
spec:
  selector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
      - {key: node-role.kubernetes.io/master, operator: DoesNotExist}
  unhealthyConditions:
    - {type: netready/PodNetworkReady, status: "False", duration: 15m}
    # This list replaces the default one. A node that is cut off cannot publish its fault.
    - {type: Ready, status: Unknown, duration: 5m}
    - {type: Ready, status: "False", duration: 5m}
  # With fewer healthy nodes than this, none is rebooted. It is rounded up, so 75% needs four nodes.
  minHealthy: 75%
  # After a fault on many nodes, the last ones get this long to recover by themselves.
  stormCooldownDuration: 5m
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    # Where Self Node Remediation is installed.
    namespace: self-node-remediation
