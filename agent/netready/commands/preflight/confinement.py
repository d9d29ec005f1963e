"""Tests that the admission policies bind the agents, with server-side dry runs of what they must refuse."""

import contextlib
from functools import partial

from tenacity import AsyncRetrying, retry_if_result, stop_after_attempt, wait_chain, wait_fixed

from netready.commands.preflight.taints import finding
from netready.commands.shared import cluster
from netready.kube.client import MERGE_PATCH, METADATA_LIST, NODES, Api
from netready.kube.errors import ApiError
from netready.kube.events import NODE_EVENTS
from netready.kube.leases import leases_path
from netready.model import Json
from netready.policy.node import annotation_of
from netready.report import scheduling

# Every denial by the chart's admission policies contains these words, which tell it from other denials.
_POLICY_DENIAL = "a netready agent"
# An API server enforces a new policy only after a second or so, and preflight often runs straight after an
# install. A write that is allowed is therefore tried again after each of these pauses.
_PAUSES = (1, 2, 2)
_REMEDY = (
    "Apply the chart's ValidatingAdmissionPolicies and ClusterRole, and check that each binding's policyName "
    "names its policy. Bind the account to no role that allows everything, such as cluster-admin."
)


class _Untested(Exception):
    pass


async def check(api: Api, daemon_sets: list[Json]) -> tuple[list[Json], list[str]]:
    """Returns the findings and, for each account that could not be tested, the reason."""
    findings, untested = [], []
    for agents in filter(scheduling.is_agent, daemon_sets):
        namespace = agents["metadata"]["namespace"]
        account = scheduling.pod_spec(agents).get("serviceAccountName") or "default"
        try:
            if await _may_exist(api, namespace, account) and (
                allowed := await _allowed(api, namespace, account)
            ):
                findings.append(_finding(agents, f"{namespace}/{account}", allowed))
        except (_Untested, ApiError) as error:
            untested.append(f"whether the admission policies confine {namespace}/{account}: {error}")
    return findings, untested


async def _may_exist(api: Api, namespace: str, account: str) -> bool:
    """Returns False only if the service account is known not to exist.

    An account that does not exist can be impersonated, but it has no token and so is no risk.
    """
    with contextlib.suppress(ApiError):
        return await api.find(f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}") is not None
    return True


async def _allowed(api: Api, namespace: str, account: str) -> list[str]:
    """Returns the writes that the account can make although it should not.

    An impersonated account is bound to no pod, and so to no Node. The policies must refuse it every write.
    """
    if api.credentials.headers:
        raise _Untested("the test impersonates that account, and you impersonate someone already")
    nodes = await cluster.with_retries(partial(api.get, NODES, {"limit": 1}, METADATA_LIST))
    if not nodes.get("items"):
        raise _Untested("there is no Node to try it on")
    node = nodes["items"][0]["metadata"]["name"]
    metadata = {"generateName": "netready-preflight-"}
    event = {"metadata": metadata, "involvedObject": {"kind": "Node", "name": node}}
    attempts: dict[str, tuple[str, str, Json]] = {
        "change any Node, and evict its pods": ("PATCH", f"{NODES}/{node}", {}),
        "write any Lease in its namespace": ("POST", leases_path(namespace), {"metadata": metadata}),
        "record Events about any Node": ("POST", NODE_EVENTS, event),
    }
    user = f"system:serviceaccount:{namespace}:{account}"

    async def still_allowed() -> list[str]:
        for what, request in list(attempts.items()):
            if not await _passes(api, user, *request):
                del attempts[what]
        return list(attempts)

    retrying = AsyncRetrying(
        retry=retry_if_result(bool),
        stop=stop_after_attempt(len(_PAUSES) + 1),
        wait=wait_chain(*map(wait_fixed, _PAUSES)),
        retry_error_callback=lambda _: list(attempts),
    )
    return await retrying(still_allowed)


async def _passes(api: Api, user: str, method: str, path: str, body: Json) -> bool:
    content_type = MERGE_PATCH if method == "PATCH" else "application/json"
    try:
        await cluster.with_retries(
            partial(api.send, method, path, body, content_type, {"dryRun": "All"}, as_user=user)
        )
    except ApiError as error:
        if error.is_rbac_denial and "cannot impersonate" in str(error):
            raise _Untested("you may not impersonate that service account") from error
        # A refusal by anything else, such as a webhook, says nothing of the policies.
        if error.status != 403 or not (_POLICY_DENIAL in str(error) or error.is_rbac_denial):
            raise
        return False
    return True


def _finding(agents: Json, account: str, allowed: list[str]) -> Json:
    subject = f"ServiceAccount {account}"
    message = f"is not confined: one agent's token can {'; '.join(allowed)}"
    if annotation_of(agents, "netready/admission-policy") == "disabled":
        return finding("warning", subject, message, "Set the chart's admissionPolicy.enabled to true.")
    return finding("problem", subject, message, _REMEDY)
