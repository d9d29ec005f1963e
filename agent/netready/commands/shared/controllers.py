"""Tells whether the controller is at work, by its Deployment and its Lease."""

from typing import Literal

from netready import names
from netready.commands.shared import cluster
from netready.kube.client import METADATA_LIST, Api
from netready.kube.leases import leases_path
from netready.util.timetext import parse_timestamp

Presence = Literal["running", "absent", "not installed", "unknown"]

ABSENT = "has no leader, so lost traffic gates no node, and the taints of a dead agent stay on"
REMEDY = "Describe the controller's Deployment and its pods, and read their logs."
# A fail-over takes about 20 s, so a Lease that is up to this many seconds old is no cause for alarm.
_ABSENT_AFTER = 60


async def presence(api: Api) -> Presence:
    """Returns "unknown" if the user may not list Deployments or Leases."""
    ours = {"labelSelector": names.CONTROLLER_SELECTOR}
    deployments = await cluster.if_allowed(api, "/apis/apps/v1/deployments", ours, METADATA_LIST)
    if not deployments:
        return "unknown" if deployments is None else "not installed"
    trusted = cluster.trusted_namespaces(api)
    metadata = min((found["metadata"] for found in deployments), key=lambda m: m["namespace"] not in trusted)
    named = {"fieldSelector": f"metadata.name={names.CONTROLLER_LEASE}"}
    leases = await cluster.if_allowed(api, leases_path(metadata["namespace"]), named)
    if leases is None:
        return "unknown"
    # Until there is a Lease, the time counts from the installation.
    times = [lease.get("spec", {}).get("renewTime") for lease in leases] or [metadata["creationTimestamp"]]
    return "absent" if api.server_time() > (parse_timestamp(times[0]) or 0) + _ABSENT_AFTER else "running"
