"""The operator's commands, run against the lab."""

import contextlib
import json
import os
from functools import partial

from lab.agent import NETREADY
from lab.api import ApiError
from lab.forked import run_forked
from lab.process import run
from lab.waiting import wait_for

AGENT_LABELS = {"app.kubernetes.io/name": "netready", "app.kubernetes.io/component": "agent"}
DAEMON_SETS = "/apis/apps/v1/namespaces/netready/daemonsets"


def netready(lab, *arguments, code=0):
    environment = {"PATH": os.environ["PATH"], "KUBECONFIG": str(lab.control_plane.kubeconfig)}
    finish = run_forked if lab.forks else partial(run, check=False)
    outcome = finish(NETREADY, *arguments, env=environment)
    assert outcome.returncode == code, outcome.stdout + outcome.stderr
    assert "Traceback" not in outcome.stderr
    return outcome


def report(lab, *arguments, code=0):
    return json.loads(netready(lab, *arguments, "-o", "json", code=code).stdout)


@contextlib.contextmanager
def existing(lab, path, *objects):
    """Objects that the lab does not clear away by itself."""
    try:
        for one in objects:
            lab.api.create(path, one)
        yield
    finally:
        for one in objects:
            lab.api.delete(f"{path}/{one['metadata']['name']}")


@contextlib.contextmanager
def custom_kind(lab, group, plural, kind, scope, version="v1"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"plural": plural, "kind": kind},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    with existing(lab, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition):

        def served():
            with contextlib.suppress(ApiError):
                return lab.api.get(f"/apis/{group}/{version}/{plural}")

        wait_for(served, f"{plural} to be served")
        yield


def workload(name, image="app", **pod):
    labels = {"app": name}
    spec = {"containers": [{"name": "main", "image": image, "args": pod.pop("args", [])}], **pod}
    return {
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    }


def agents_daemon_set(**pod):
    """With no controller manager it makes no pods, and has no status."""
    daemon_set = workload(
        "netready", serviceAccountName="netready", tolerations=[{"operator": "Exists"}], **pod
    )
    daemon_set["metadata"]["labels"] = AGENT_LABELS
    return daemon_set
