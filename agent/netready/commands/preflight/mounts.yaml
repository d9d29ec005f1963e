# Each key is a name for the chart's hostMounts.daemons. The chart's platforms.yaml has its directory.
# `runs` is a pattern for the name or images of the daemon's DaemonSet, and `shows` is what the mount lets the agent see.
antrea:
  runs: antrea-agent
  shows: a frozen CNI server
aws-node:
  runs: aws-node\b(?!-term)|amazon-k8s-cni
  shows: a frozen ipamd or network policy agent
calico:
  runs: calico[-/]node
  shows: whether BGP sessions that have never come up are needed
cilium:
  runs: ^cilium\s|/cilium[:@]|^anetd\s
  shows: a full pool, and whether this mode needs forwarding, rp_filter off and a tunnel link
istio-cni:
  runs: istio-cni
  shows: whether Istio's node agent answers
kube-ovn:
  runs: kube-ovn-cni
  shows: a frozen CNI server
multus:
  runs: multus\S*-thick
  shows: a frozen daemon
ovn-kubernetes:
  runs: ovnkube-node
  shows: a frozen CNI server
terway:
  runs: terway
  shows: a frozen terwayd
