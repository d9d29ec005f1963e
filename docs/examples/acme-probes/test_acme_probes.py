from acme_probes import POOL, free_addresses

from netready import Grade
from netready.testing import FakeHost


def test_an_empty_pool_fails():
    assert free_addresses(FakeHost(files={POOL: '{"free": 0}'})).grade is Grade.FAIL


def test_one_address_is_enough():
    assert free_addresses(FakeHost(files={POOL: '{"free": 1}'})).grade is Grade.PASS
