import psutil
import pytest
from hypothesis import HealthCheck, settings

from netready.host.linux import process

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def spared_lab():
    """After a command, the agent kills each child that it has not claimed. This worker may have a lab's."""
    children = {child.pid for child in psutil.Process().children()}
    process._claimed.update(children)
    yield
    process._claimed.difference_update(children)
