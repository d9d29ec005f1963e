"""A Kubernetes cluster in namespaces: a real API server, real CNI plugins, and the real agent.

    lab = Lab()                                       # from lab.cluster, after lab.sandbox.enter()
    node, peer = lab.add_nodes(2, FLANNEL_VXLAN, DUAL_STACK)
    lab.start_agent(node).wait_until_ready()
    node.ip("link set flannel.1 down")
    node.object.wait_for_taints("netready/datapath")
    assert measure(node, [peer]).outcome is Outcome.NO_TRAFFIC

This file imports nothing, because the sandbox must start with a single thread and no dependencies.
"""
