"""The chart, rendered or installed by the real helm."""

import json
import os

import yaml

from fulllab.prepare import REPOSITORY
from lab import sandbox, tools
from lab.process import run

CHART = REPOSITORY / "daemonset/chart"
NAMESPACE = "netready"


def environment(kubeconfig=os.devnull):
    """Built from nothing, so that the user's own cluster and helm settings stay out of it."""
    search_path = f"{tools.path('helm').parent}:{os.environ['PATH']}"
    return {"PATH": search_path, "HOME": str(sandbox.scratch()), "KUBECONFIG": str(kubeconfig), "GOGC": "400"}


def helm(*arguments, values=None, kubeconfig=os.devnull):
    if values is not None:
        arguments = (*arguments, "--values=-")
    return run(tools.path("helm"), *arguments, input=json.dumps(values), env=environment(kubeconfig)).stdout


def render(values=None, release="netready", namespace=NAMESPACE):
    """Every object of the chart, hooks included. Values that it refuses raise RuntimeError."""
    text = helm("template", release, CHART, f"--namespace={namespace}", values=values)
    return [manifest for manifest in yaml.load_all(text, yaml.CSafeLoader) if manifest]


def only(manifests, kind, name="netready"):
    (found,) = [each for each in manifests if (each["kind"], each["metadata"]["name"]) == (kind, name)]
    return found


def install(control_plane, values):
    """Install or upgrade, without waiting for any pod."""
    arguments = ["upgrade", "--install", "netready", CHART, f"--namespace={NAMESPACE}"]
    helm(*arguments, values=values, kubeconfig=control_plane.kubeconfig)


def merged(base, changes):
    """Lay values over others as helm does: maps merge, and anything else replaces."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}
