"""The agent against troubles that the real API server can give."""

from integration.faults import CNI_TAINT, STARTUP_TAINT, break_cni, mend_cni, wait_until_gated
from lab.waiting import wait_for


def test_faults_during_an_outage_are_served_at_once_and_published_afterwards(lab):
    lasting, passing, newcomer = lab.add_nodes(3)
    agents = [lab.start_agent(node) for node in (lasting, passing)]
    late_agent = lab.agent(newcomer)
    for agent in agents:
        agent.wait_until_ready()

    lab.control_plane.stop()
    late_agent.start()
    for agent in agents:
        break_cni(agent.node)
        agent.wait_for_verdict("CNIConfigReady", "False", "BinaryMissing")
        assert agent.wait_for_publishing("retrying")["publishing"]["error"]
        assert (agent.get("/healthz")[0], agent.get("/readyz")[0]) == (200, 503)
    mend_cni(passing)
    agents[1].wait_for_verdict("CNIConfigReady", "True")
    late_agent.wait_for_verdict("PodNetworkReady", "Unknown")

    lab.control_plane.start()
    with passing.object.watch() as history:
        wait_until_gated(lasting)
        late_agent.wait_until_ready()
        for agent in agents:
            agent.wait_for_publishing("ok")
    # Retries recompute: a fault that came and went unpublished stays unpublished.
    assert not any(event["object"]["spec"].get("taints") for event in history)


def test_a_rotated_token_is_picked_up_after_a_401(lab, node):
    agent = lab.start_agent(node, {"timing": {"heartbeat": "1s"}}).wait_until_ready()
    # This revokes the old token, which the API server goes on accepting from its cache for 10 s.
    new_token = lab.accounts.issue_token(node.name)
    agent.wait_for_status(lambda status: "401" in (status["publishing"]["error"] or ""), "a 401")

    break_cni(node)
    agent.install_token(new_token)
    wait_until_gated(node)
    agent.wait_for_publishing("ok")


def test_a_403_names_the_missing_permission_and_blocks_nothing_else(lab, node, agent):
    with lab.accounts.forbidding("patch", "nodes/status"):
        break_cni(node)
        error = agent.wait_for_publishing("retrying")["publishing"]["error"]
        assert "patch" in error and "nodes/status" in error
        wait_for(lambda: "nodes/status" in agent.log(), "the log to name the permission")
        node.object.wait_for_taints(CNI_TAINT)
    wait_until_gated(node)
    agent.wait_for_publishing("ok")


def test_a_node_that_registers_late_and_is_then_created_anew(lab):
    node = lab.add_node(register=False)
    agent = lab.start_agent(node)
    assert node.name in agent.wait_for_publishing("retrying")["publishing"]["error"]
    agent.wait_for_verdict("PodNetworkReady", "Unknown")
    assert agent.get("/healthz")[0] == 200

    for _ in range(2):
        node.register(taints=[STARTUP_TAINT])
        agent.wait_until_ready()
        node.object.wait_for_taints()
        node.object.delete()

    break_cni(node)
    agent.wait_for_verdict("CNIConfigReady", "False")
    node.register()
    wait_until_gated(node)


def test_a_half_open_watch_is_replaced(node, agent):
    wait_for(lambda: any(request["verb"] == "watch" for request in agent.requests()), "the watch")
    node.silence_connections()
    node.object.add_taint(STARTUP_TAINT)
    node.object.wait_for_taints()


def test_a_kubeconfig_serves_as_well_as_in_cluster_credentials(lab, node):
    lab.start_agent(node, credentials="kubeconfig").wait_until_ready()
    break_cni(node)
    wait_until_gated(node)


def test_the_agent_watches_only_its_own_node_and_is_never_forbidden(lab):
    node, *_peers = lab.add_nodes(3)
    agent = lab.start_agent(node).wait_until_ready()
    break_cni(node)
    wait_until_gated(node)

    requests = agent.requests()
    assert {request["objectRef"].get("name") for request in requests if request["verb"] == "watch"} == {
        node.name
    }
    assert [request["requestURI"] for request in requests if request["responseStatus"]["code"] == 403] == []
