"""Copies of the Node come by watch, by read and in answer to writes, in any order."""

import asyncio

import pytest

from netready.kube.errors import ApiError
from netready.kube.watch import NodeWatch


def copy(version, uid="first"):
    return {"metadata": {"name": "n1", "uid": uid, "resourceVersion": str(version)}, "spec": {}}


class Server:
    def __init__(self):
        self.changes = 0
        self.watch = NodeWatch(self, "n1", self._count)

    def reread(self, answer, meanwhile=None):
        self._answer, self._meanwhile = answer, meanwhile
        asyncio.run(self.watch.reread())
        return self.watch.node

    async def find(self, _path):
        if self._meanwhile:
            self.watch.offer(self._meanwhile)
        return self._answer

    def _count(self):
        self.changes += 1


@pytest.mark.parametrize("answer", [copy(5), None])
def test_a_read_does_not_undo_what_came_while_it_was_under_way(answer):
    assert Server().reread(answer, meanwhile=copy(6)) == copy(6)


def test_a_read_is_believed_after_a_restore_of_etcd():
    server = Server()
    server.watch.offer(copy(900))
    assert server.reread(copy(5)) == copy(5)
    server.watch.offer(copy(6))
    assert server.watch.node == copy(6)


def test_a_late_answer_does_not_bring_a_deleted_node_back():
    watch = Server().watch
    watch.offer(copy(7), deleted=True)
    watch.offer(copy(6))
    assert watch.node is None


def test_late_events_do_not_set_back_a_node_that_was_created_anew():
    watch = Server().watch
    watch.offer(copy(9, "second"))
    watch.offer(copy(7), deleted=True)
    watch.offer(copy(8, "second"))
    assert watch.node == copy(9, "second")


def test_the_same_copy_again_is_no_news():
    server = Server()
    server.reread(copy(5))
    server.reread(copy(5))
    assert server.changes == 1


@pytest.mark.parametrize(
    "odd",
    [
        {"metadata": {"name": "n1"}},
        {"spec": None},
        {"spec": {"taints": [{}]}},
        {"spec": {"podCIDRs": 4}},
        {"status": {"conditions": [{"type": None}]}},
        {"status": {"nodeInfo": []}},
    ],
    ids=str,
)
def test_what_is_no_node_is_a_failed_request(odd):
    with pytest.raises(ApiError, match="is no Node"):
        Server().reread(copy(5) | odd)
