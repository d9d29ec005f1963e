"""What the budget's slots and the trials' turns share: each is a Lease that a Node holds."""

from datetime import UTC, datetime

from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.model import Json


def held_by(node_name: str, node_uid: str, label: str, metadata: Json, now: float) -> Json:
    owner = {"apiVersion": "v1", "kind": "Node", "name": node_name, "uid": node_uid}
    written = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": metadata | {"labels": {label: node_uid}, "ownerReferences": [owner]},
        "spec": {"holderIdentity": node_name, "renewTime": written},
    }


def holder_of(lease: Json) -> str:
    return lease.get("spec", {}).get("holderIdentity") or ""


def leases_path(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


async def delete_slot(api: Api, lease: Json) -> bool:
    """Deletes it only as we last saw it: it may have been taken over since. False if it has changed."""
    metadata = lease["metadata"]
    path = f"{leases_path(metadata['namespace'])}/{metadata['name']}"
    try:
        await api.send(
            "DELETE", path, {"preconditions": {key: metadata[key] for key in ("uid", "resourceVersion")}}
        )
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return error.status == 404
    return True
