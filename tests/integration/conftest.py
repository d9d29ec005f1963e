import pytest

from lab.cluster import Lab


@pytest.fixture(scope="session")
def shared_lab():
    lab = Lab(forks=True)
    yield lab
    lab.close()


@pytest.fixture
def lab(shared_lab, request):
    shared_lab.forks = not request.node.get_closest_marker("unforked")
    yield shared_lab
    try:
        for agent in shared_lab.agents:
            # pytest shows this only for a test that failed.
            print(f"--- agent on {agent.node.name}\n{agent.log()}")
            assert "Traceback" not in agent.log()
    finally:
        shared_lab.reset()


@pytest.fixture
def node(lab):
    """A healthy kind node, alone in its cluster."""
    return lab.add_node()


@pytest.fixture
def agent(lab, node):
    """The agent on `node`, once it has published that all is well."""
    return lab.start_agent(node).wait_until_ready()
