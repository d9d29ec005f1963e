"""The table of reads, the methods that make them and the methods that answer them agree."""

import inspect
import typing

import pytest

from netready.host import reads
from netready.host.live import LiveSource
from netready.host.view import AgentHost, Host

DELEGATED = {
    reads.REREAD_PEERS,
    reads.FURTHER_PEERS,
    reads.ATTACHMENT,
    reads.PYTHON_PLUGIN,
    reads.PYTHON_PROBE,
}


@pytest.mark.parametrize("read", reads.BY_NAME.values(), ids=reads.BY_NAME)
def test_a_read_has_its_method_and_its_answer(read):
    assert typing.get_type_hints(getattr(AgentHost, read.name))["return"] == read.answer_type
    assert read.given or read in DELEGATED or inspect.isfunction(getattr(LiveSource, read.name))


def test_a_vendor_may_make_exactly_the_reads_of_its_api():
    public = {name for name, read in reads.BY_NAME.items() if read.public}
    assert public == {name for name in vars(Host) if not name.startswith("_")}
