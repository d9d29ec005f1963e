"""Tests that the admission policies bind the agents and the controller, with server-side dry runs."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tenacity import AsyncRetrying, retry_if_result, stop_after_attempt, wait_chain, wait_fixed

from netready.commands.preflight.taints import finding
from netready.commands.shared import cluster, progress
from netready.kube.client import MERGE_PATCH, METADATA_LIST, NODES, Api
from netready.kube.errors import ApiError
from netready.kube.events import NODE_EVENTS
from netready.kube.leases import leases_path
from netready.model import Json
from netready.policy.node import annotation_of
from netready.report import scheduling

# Every denial by the chart's admission policies has one of these phrases, and no other denial does.
_POLICY_DENIALS = ("a netready agent", "the netready controller")
# An API server enforces a new policy only after a second or so, and preflight often runs straight after an
# install. A write that is allowed is therefore tried again after each of these pauses.
_PAUSES = (1, 2, 2)
_REMEDY = (
    "Apply the chart's ValidatingAdmissionPolicies and ClusterRole, and check that each binding's policyName "
    "names its policy. Bind the account to no role that allows everything, such as cluster-admin."
)


class _Untested(Exception):
    pass


class _Attempt(NamedTuple):
    method: str
    path: str
    body: Json


# A _Forbidden function takes a workload and a Node's name. It returns the requests that the workload's
# service account must be refused, each keyed by a description of what it would let the account do.
_Forbidden = Callable[[Json, str], dict[str, _Attempt]]
_ANY_NODE, _ANY_LEASE = "change any Node, and evict its pods", "write any Lease in its namespace"
_METADATA = {"generateName": "netready-preflight-"}


def _forbidden_to_agents(agents: Json, node: str) -> dict[str, _Attempt]:
    """Returns the writes that the admission policies must refuse to the agents' service account.

    An agent may write only about the Node that its pod's token is bound to. An impersonated account has no
    such token, so all of its writes must be refused.
    """
    event = {"metadata": _METADATA, "involvedObject": {"kind": "Node", "name": node}}
    return {
        _ANY_NODE: _Attempt("PATCH", f"{NODES}/{node}", {}),
        _ANY_LEASE: _Attempt("POST", leases_path(agents["metadata"]["namespace"]), {"metadata": _METADATA}),
        "record Events about any Node": _Attempt("POST", NODE_EVENTS, event),
    }


def _forbidden_to_the_controller(deployment: Json, node: str) -> dict[str, _Attempt]:
    namespace = deployment["metadata"]["namespace"]
    labelled = {"metadata": {"labels": {"netready.invalid/preflight": ""}}}
    event = {"metadata": _METADATA, "involvedObject": {"kind": "Pod", "namespace": "default", "name": "any"}}
    writes = {
        _ANY_NODE: _Attempt("PATCH", f"{NODES}/{node}", labelled),
        _ANY_LEASE: _Attempt("POST", leases_path(namespace), {"metadata": _METADATA}),
        "record Events about any object": _Attempt("POST", NODE_EVENTS, event),
    }
    # The ConfigMap's name is taken from the Deployment's volume, because kustomize may have renamed it.
    for volume in scheduling.pod_spec(deployment).get("volumes") or ():
        if volume["name"] == "api-servers" and "configMap" in volume:
            path = f"/api/v1/namespaces/{namespace}/configmaps/{volume['configMap']['name']}"
            writes["make its ConfigMap a source of profiles"] = _Attempt("PATCH", path, labelled)
    return writes


async def check(api: Api, daemon_sets: list[Json], controllers: list[Json]) -> tuple[list[Json], list[str]]:
    """Returns the findings and, for each account that could not be tested, the reason."""
    confined: list[tuple[Json, str, _Forbidden]] = [
        (agents, "one agent's", _forbidden_to_agents) for agents in filter(scheduling.is_agent, daemon_sets)
    ]
    confined += [(deployment, "the controller's", _forbidden_to_the_controller) for deployment in controllers]
    findings, untested = [], []
    for workload, whose, forbidden in confined:
        namespace = workload["metadata"]["namespace"]
        account = scheduling.pod_spec(workload).get("serviceAccountName") or "default"
        progress.note(f"testing that {namespace}/{account} is confined")
        try:
            if await _may_exist(api, namespace, account) and (
                allowed := await _allowed(api, namespace, account, partial(forbidden, workload))
            ):
                findings.append(_finding(workload, f"{namespace}/{account}", whose, allowed))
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


async def _allowed(
    api: Api, namespace: str, account: str, forbidden: Callable[[str], dict[str, _Attempt]]
) -> list[str]:
    """Returns the writes that the account can make although it should not."""
    if api.credentials.headers:
        raise _Untested("the test impersonates that account, and you impersonate someone already")
    nodes = await cluster.with_retries(partial(api.get, NODES, {"limit": 1}, METADATA_LIST))
    if not nodes.get("items"):
        raise _Untested("there is no Node to try it on")
    attempts = forbidden(nodes["items"][0]["metadata"]["name"])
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
        is_policys = any(phrase in str(error) for phrase in _POLICY_DENIALS)
        if error.status != 403 or not (is_policys or error.is_rbac_denial):
            raise
        return False
    return True


def _finding(workload: Json, account: str, whose: str, allowed: list[str]) -> Json:
    subject = f"ServiceAccount {account}"
    message = f"is not confined: {whose} token can {'; '.join(allowed)}"
    if annotation_of(workload, "netready/admission-policy") == "disabled":
        return finding("warning", subject, message, "Set the chart's admissionPolicy.enabled to true.")
    return finding("problem", subject, message, _REMEDY)
