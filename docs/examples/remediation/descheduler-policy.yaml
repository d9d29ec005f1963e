# The descheduler's policy.yaml. With its Helm chart, put what follows `kind` under deschedulerPolicy.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
# For each run, whatever the strategy.
maxNoOfPodsToEvictPerNode: 5
maxNoOfPodsToEvictTotal: 20
profiles:
  - name: default
    pluginConfig:
      - name: DefaultEvictor
        args:
          # Evict no pod that has no other node to go to.
          nodeFit: true
      - name: RemovePodsViolatingNodeTaints
        args:
          # Keys in full: a prefix matches nothing. Add any that you renamed, and each netready/network.NAME.
          # Under includePreferNoSchedule, leaving out netready/suspect lets one failed probe empty every node.
          excludedTaints:
            - netready/host
            - netready/cni
            - netready/datapath
            - netready/starting
            - netready/suspect
    plugins:
      deschedule:
        enabled:
          - RemovePodsViolatingNodeTaints
