"""The peers' page takes a selector only where nothing cheaper will do."""

import asyncio
import base64
import json

import pytest

from netready.kube.peers import Neighbours


class Nodes:
    """In place of the API server. Each letter is a Node, and a "w" runs Windows."""

    def __init__(self, kinds):
        self.kinds, self.asked = kinds, []

    async def get(self, _path, params):
        self.asked.append("selector" if "labelSelector" in params else params["limit"])
        token = params.get("continue")
        start = json.loads(base64.urlsafe_b64decode(token + "=="))["start"] if token else ""
        items = [
            {
                "spec": {},
                "metadata": {
                    "name": name,
                    "uid": name,
                    "resourceVersion": "1",
                    "labels": {"kubernetes.io/os": os},
                },
            }
            for index, kind in enumerate(self.kinds)
            if (name := f"{index:03}") >= start
            if (os := "windows" if kind == "w" else "linux") == "linux" or "labelSelector" not in params
        ]
        return {"metadata": {"resourceVersion": "1"}, "items": items[: params["limit"]]}


def following(neighbours):
    return [int(node["metadata"]["name"]) for node in asyncio.run(neighbours.following("000"))]


@pytest.mark.parametrize(
    ("kinds", "found", "asked"),
    [
        ("l" * 50, range(1, 9), [8, 8]),
        ("lw" * 25, range(2, 18, 2), [8, 24, 24]),
        ("l" + "w" * 30 + "l" * 19, range(31, 39), [8, 24, "selector", "selector"]),
    ],
    ids=["linux", "mixed", "a long run"],
)
def test_the_cheapest_query_that_fills_the_sample_is_kept(kinds, found, asked):
    neighbours = Neighbours(api := Nodes(kinds))
    assert following(neighbours) == following(neighbours) == list(found)
    assert api.asked == asked


def test_the_selector_goes_when_the_long_run_has():
    neighbours = Neighbours(api := Nodes("l" + "w" * 30 + "l" * 19))
    following(neighbours)
    api.kinds = "l" * 50
    neighbours.retry_without_selector()
    assert (following(neighbours), api.asked[-1]) == (list(range(1, 9)), 24)


def test_a_cluster_with_too_few_linux_nodes_needs_no_selector():
    neighbours = Neighbours(api := Nodes("ll" + "w" * 10))
    assert set(following(neighbours)) == {0, 1}
    assert "selector" not in api.asked
