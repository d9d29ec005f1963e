# For Cluster API 1.11 or later. Apply it to the management cluster, in the Cluster's namespace.
# To exempt a Machine, annotate it with cluster.x-k8s.io/skip-remediation. That never expires.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: workers
spec:
  clusterName: my-cluster
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: my-cluster-workers
  checks:
    unhealthyNodeConditions:
      - {type: netready/PodNetworkReady, status: "False", timeoutSeconds: 900}
      # A node that is cut off cannot publish its fault.
      - {type: Ready, status: Unknown, timeoutSeconds: 300}
      - {type: Ready, status: "False", timeoutSeconds: 300}
  remediation:
    triggerIf:
      # With more broken machines than this, none is replaced. The default is no limit.
      # Mind a small pool: 2 is all of two, and a percentage is rounded down. A new Machine that has
      # the fault too is replaced again.
      unhealthyLessThanOrEqualTo: 2
