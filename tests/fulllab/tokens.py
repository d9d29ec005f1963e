"""An agent's token under the chart's RBAC and policies, and the Lease that it would write."""

from fulllab.helm import NAMESPACE
from lab.accounts import wait_until_accepted
from lab.api import MERGE_PATCH, STRATEGIC_PATCH, Api, ApiError
from lab.nodeobject import NODES

ALLOWED = "allowed"


class Token:
    """The agents' service account, as a pod on `node` holds it. Each attempt is a dry run."""

    def __init__(self, plane, node, namespace=NAMESPACE, account="netready"):
        self._node = node
        base, request = f"/api/v1/namespaces/{namespace}", {}
        if node:
            spec = {
                "nodeName": node,
                "serviceAccountName": account,
                "containers": [{"name": "a", "image": "a"}],
            }
            plane.api.create(f"{base}/pods", {"metadata": {"name": node}, "spec": spec})
            request = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": node}}
        issued = plane.api.create(f"{base}/serviceaccounts/{account}/token", {"spec": request})
        self.text = issued["status"]["token"]
        wait_until_accepted(plane.api, self.text)
        self.api = Api(plane.addresses[4], plane.port, plane.ca_file, self.text)

    def attempt(self, method, path, body=None, content_type="application/json"):
        """ALLOWED, or the text of the refusal."""
        try:
            self.api.request(method, path if method == "GET" else f"{path}?dryRun=All", body, content_type)
        except ApiError as error:
            if error.status != 403:
                raise
            return str(error)
        return ALLOWED

    def patch(self, body, node=None):
        return self.attempt("PATCH", f"{NODES}/{node or self._node}", body, MERGE_PATCH)

    def patch_status(self, body, node=None):
        return self.attempt("PATCH", f"{NODES}/{node or self._node}/status", body, STRATEGIC_PATCH)


def slot(holder, name="netready-slot-7", owner=None, **metadata):
    reference = {"apiVersion": "v1", "kind": "Node", "name": owner or holder, "uid": "1"}
    labels = {"netready/holder": "1"}
    return {
        "metadata": {"name": name, "labels": labels, "ownerReferences": [reference], **metadata},
        "spec": {"holderIdentity": holder},
    }


def turn(holder, name="netready-trial-7", **options):
    return slot(holder, name, **{"labels": {"netready/trial-holder": "1"}} | options)
