"""Commands keep no more of a long list than a page or two."""

import asyncio
import json
import sys

import pytest

from netready import names
from netready.commands import main
from netready.commands.shared import progress
from netready.kube.client import Api
from netready.kube.errors import ApiError
from unit.commands.test_progress import Terminal

PAGES, PER_PAGE = 5, 500
AGENT_LABELS = dict(pair.split("=") for pair in names.AGENT_SELECTOR.split(","))


class Bulk(list):
    """Stands for the large part of an object, and counts how many such parts are in memory."""

    alive = most = made = 0

    def __init__(self):
        Bulk.made += 1
        Bulk.alive += 1
        Bulk.most = max(Bulk.most, Bulk.alive)

    def __del__(self):
        Bulk.alive -= 1


def pod(number):
    metadata = {
        "name": f"p{number}",
        "namespace": "netready",
        "labels": AGENT_LABELS,
        "creationTimestamp": "",
    }
    spec = {"nodeName": f"n{number}", "containers": [{"name": "main", "image": "app", "env": Bulk()}]}
    return {"metadata": metadata, "spec": spec, "status": {"phase": "Running"}}


async def answer(api, method, path, params=None, **_):
    """A cluster with many pods and Deployments, and nothing else."""
    if path == "/version":
        return {"gitVersion": "v1.34.0"}
    if "limit" not in (params or {}):
        raise ApiError(404, "not found")
    is_long = path.endswith(("/pods", "/deployments")) and params.get("labelSelector") in (
        None,
        names.AGENT_SELECTOR,
    )
    if not is_long or "nodeName" in params.get("fieldSelector", ""):
        return {"metadata": {"resourceVersion": "1"}, "items": []}
    await asyncio.sleep(0)
    page = int(params.get("continue", 0))
    items = [pod(page * PER_PAGE + number) for number in range(PER_PAGE)]
    token = str(page + 1) if page + 1 < PAGES else ""
    return {"metadata": {"resourceVersion": "1", "continue": token}, "items": items}


@pytest.fixture
def netready(tmp_path, monkeypatch):
    monkeypatch.setattr(Api, "send", answer)
    monkeypatch.chdir(tmp_path)
    kubeconfig = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://cluster.invalid"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    Bulk.most = Bulk.made = 0
    return lambda line: main([*line.split(), "--kubeconfig", "kubeconfig"])


@pytest.mark.parametrize("line", ["preflight", "bundle --max-nodes 1", "cleanup --dry-run"])
def test_whole_objects_are_not_kept(netready, line):
    assert netready(line) in (0, 3)
    assert Bulk.made >= PAGES * PER_PAGE
    assert Bulk.most < 3 * PER_PAGE


def test_a_long_list_shows_how_far_it_is(netready, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "AFTER_SECONDS", 0)
    monkeypatch.setattr(progress, "_REDRAW_EVERY", 0)
    monkeypatch.setattr(sys, "stderr", Terminal())
    netready("preflight")
    assert "read 1,500 pods" in sys.stderr.getvalue()
