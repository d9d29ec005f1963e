"""The lab with real kubelets, containerd, kube-proxy and controllers, to run the image and the chart.

cluster = Cluster()                       # from fulllab.cluster; needs root, and prepare() first
node = cluster.add_node(taints=["netready/starting"])
cluster.release.deploy({"config": {"timing": {"failAfter": "1s"}}})
node.object.wait_for_taints()
cluster.create_workload("web").wait_until_running()
"""
