"""Implements the command `netready preflight`, with its flags."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from netready.commands.preflight import confinement, health_checks, nodes, taints, workloads
from netready.commands.shared import cluster, controllers, flags
from netready.commands.shared.output import show
from netready.kube.client import METADATA_LIST, Api, Params
from netready.kube.errors import ApiError
from netready.model import Json
from netready.profiles.settings import Settings
from netready.report import terminal
from netready.report.terminal import BLANK, Line

DESCRIPTION = (
    "It reads what is installed: workloads that the pod network waits for and that lack a toleration, "
    "autoscalers, the descheduler's policy, health checks on netready's conditions, and the agents' "
    "mounts. Warnings leave the exit code alone. For Cluster API, run it on the management cluster too."
)

_HOST_NETWORK_POLICY = {"labelSelector": "netready/policy=host-network"}
_OPENSHIFT_MACHINES = "/apis/machine.openshift.io/v1beta1"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster_flags(parser)
    flags.add_output(parser)


def main(arguments: Namespace) -> int:
    return cluster.run(arguments, _preflight)


class _Lister:
    """Lists objects, and notes the kinds that the user may not list."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.forbidden: list[str] = []

    async def items(
        self, path: str, params: Params | None = None, accept: str = "application/json"
    ) -> list[Json]:
        found = await cluster.if_allowed(self.api, path, params, accept)
        if found is None:
            self.forbidden.append(path.rpartition("/")[2])
        return found or []


async def _workloads(lister: _Lister, settings: Settings, by_kind: dict[str, list[Json]]) -> list[Json]:
    bindings = [
        f"/apis/admissionregistration.k8s.io/{v}/mutatingadmissionpolicybindings" for v in ("v1", "v1beta1")
    ]
    has_policy = any([await cluster.if_allowed(lister.api, path, _HOST_NETWORK_POLICY) for path in bindings])
    classes = {
        runtime_class["metadata"]["name"]: runtime_class.get("scheduling") or {}
        for runtime_class in await lister.items("/apis/node.k8s.io/v1/runtimeclasses")
    }
    findings: list[Json] = []
    judged = set()
    for kind, items in by_kind.items():
        for item in items:
            judged.add((kind, item["metadata"]["namespace"], item["metadata"]["name"]))
            findings += taints.workload(kind, item, settings, has_policy, classes)
    # Operators and Jobs run pods too. Listing every pod of a large cluster would cost too much, so this looks
    # only where a pod that sets the network up can be: on the host's network, or in kube-system.
    pods = await lister.items(
        cluster.PODS, {"fieldSelector": "spec.hostNetwork=true,metadata.namespace!=kube-system"}
    )
    for pod in pods + await lister.items("/api/v1/namespaces/kube-system/pods"):
        is_static = "kubernetes.io/config.mirror" in (pod["metadata"].get("annotations") or ())
        if not is_static and workloads.made_from(pod) not in judged:
            findings += taints.workload("Pod", pod, settings, has_policy, classes)
    return findings


async def _deschedulers(lister: _Lister, settings: Settings) -> list[Json]:
    findings: list[Json] = []
    for found in await lister.items("/api/v1/configmaps", accept=METADATA_LIST):
        namespace, name = found["metadata"]["namespace"], found["metadata"]["name"]
        if "descheduler" in f"{namespace}/{name}":
            selector = {"fieldSelector": f"metadata.name={name}"}
            for config_map in await lister.items(f"/api/v1/namespaces/{namespace}/configmaps", selector):
                findings += taints.descheduler_policy(config_map, settings)
    return findings


async def _machines(lister: _Lister, settings: Settings) -> list[Json]:
    if not await _is_served(lister.api, f"{_OPENSHIFT_MACHINES}/machines"):
        return []
    findings = list(taints.machines(await lister.items(f"{_OPENSHIFT_MACHINES}/machines"), settings))
    for machine_set in await lister.items(f"{_OPENSHIFT_MACHINES}/machinesets"):
        findings += taints.machine_set(machine_set, settings)
    return findings


async def _is_served(api: Api, path: str) -> bool:
    """Says whether the cluster serves the API group of `path`.

    It asks for the group, since a user with few rights gets a 403 even for a kind that does not exist.
    """
    with cluster.ignoring(403, 404):
        await api.get(path.rpartition("/")[0])
        return True
    return False


async def _health_checks(lister: _Lister, settings: Settings) -> list[Json]:
    findings: list[Json] = []
    for kind, paths in health_checks.PATHS.items():
        for path in paths:
            if await _is_served(lister.api, path):
                for item in await lister.items(path):
                    findings += health_checks.findings(kind, item, settings)
                break
    return findings


async def _preflight(api: Api, arguments: Namespace) -> int:
    settings, lister = await cluster.agent_settings(api, arguments), _Lister(api)
    kinds = "DaemonSet", "Deployment", "StatefulSet"
    by_kind = {kind: await lister.items(f"/apis/apps/v1/{kind.lower()}s") for kind in kinds}
    daemon_sets = by_kind["DaemonSet"]
    findings = await _workloads(lister, settings, by_kind)
    for pool in await lister.items("/apis/karpenter.sh/v1/nodepools"):
        findings += taints.node_pool(pool, settings)
    findings += await _deschedulers(lister, settings)
    findings += await _machines(lister, settings)
    findings += await _health_checks(lister, settings)
    try:
        findings += await nodes.findings(api, settings, daemon_sets)
    except ApiError as error:
        if error.status != 403:
            raise
        lister.forbidden.append("nodes")
    unconfined, untested = await confinement.check(api, daemon_sets, by_kind["Deployment"])
    findings += unconfined
    if await controllers.presence(api) == "absent":
        findings.append(taints.finding("problem", "The controller", controllers.ABSENT, controllers.REMEDY))

    findings.sort(key=lambda finding: finding["severity"])
    problems = sum(finding["severity"] == "problem" for finding in findings)
    document = {
        "schemaVersion": 1,
        "problems": problems,
        "notChecked": sorted(set(lister.forbidden)),
        "notTested": untested,
        "findings": findings,
        "mounts": workloads.missing_mounts(daemon_sets),
    }
    show(document, terminal.safe(_lines(document)), arguments.output)
    return 1 if problems else 3 if lister.forbidden or untested else 0


def _lines(document: Json) -> Iterator[Line]:
    for finding in document["findings"]:
        tone = "bad" if finding["severity"] == "problem" else "unsure"
        yield Line(0, f"{finding['severity']}  ", tone, f"{finding['subject']} {finding['message']}")
        yield Line(9, "Remedy: ", "remedy", finding["remedy"])
        yield BLANK
    for mount in document["mounts"]:
        yield Line(0, "note     ", "plain", f"With {mount['path']} the agents would see {mount['shows']}.")
        caution = "The sockets there give control of the node's network."
        yield Line(9, "", "plain", f"Add {mount['add']} to the chart's {mount['value']}. {caution}")
        yield BLANK
    if document["notChecked"]:
        yield Line(0, "Not checked: ", "unsure", f"you may not list {', '.join(document['notChecked'])}")
    for what in document["notTested"]:
        yield Line(0, "Not tested: ", "unsure", what)
    if document["problems"]:
        yield Line(
            0, "", "plain", f"Mend the {document['problems']} marked as a problem before taints go on."
        )
    elif not document["notChecked"] and not document["notTested"]:
        text = "Found nothing in the way of taints. A managed autoscaler's settings cannot be seen from here."
        yield Line(0, "", "plain", text)
