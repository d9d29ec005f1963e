"""Implements the command `netready preflight`, with its flags."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from netready import names
from netready.commands.preflight import confinement, health_checks, nodes, taints, workloads
from netready.commands.shared import cluster, controllers, flags
from netready.commands.shared.output import show
from netready.kube.client import METADATA_LIST, Api, Params
from netready.kube.errors import ApiError
from netready.model import Json
from netready.policy.node import taints_of
from netready.profiles.settings import Settings
from netready.report import scheduling, terminal
from netready.report.terminal import BLANK, Line

DESCRIPTION = (
    "It looks for network workloads that lack a toleration, and checks the settings of autoscalers and the "
    "descheduler, any health checks that read netready's conditions, and the agents' mounts. Warnings do "
    "not change the exit code. If you use Cluster API, run it on the management cluster too."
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
        self,
        path: str,
        params: Params | None = None,
        accept: str = "application/json",
        keep: cluster.Keep = cluster.whole,
    ) -> list[Json]:
        found = await cluster.if_allowed(self.api, path, params, accept, keep)
        if found is None:
            self.forbidden.append(path.rpartition("/")[2])
        return found or []


@dataclass
class _Workloads:
    """The findings on the workloads, and the few workloads that later checks need in full."""

    findings: list[Json] = field(default_factory=list)
    daemon_sets: list[Json] = field(default_factory=list)
    controllers: list[Json] = field(default_factory=list)


async def _workloads(lister: _Lister, settings: Settings) -> _Workloads:
    bindings = [
        f"/apis/admissionregistration.k8s.io/{v}/mutatingadmissionpolicybindings" for v in ("v1", "v1beta1")
    ]
    has_policy = any([await cluster.if_allowed(lister.api, path, _HOST_NETWORK_POLICY) for path in bindings])
    classes = {
        runtime_class["metadata"]["name"]: runtime_class.get("scheduling") or {}
        for runtime_class in await lister.items("/apis/node.k8s.io/v1/runtimeclasses")
    }
    found, judged = _Workloads(), set()

    def of_template(kind: str, item: Json) -> Iterator[Json]:
        judged.add((kind, item["metadata"]["namespace"], item["metadata"]["name"]))
        if kind == "DaemonSet":
            found.daemon_sets.append(item)
        elif kind == "Deployment" and scheduling.is_selected(item, names.CONTROLLER_SELECTOR):
            found.controllers.append(item)
        return taints.workload(kind, item, settings, has_policy, classes)

    def of_pod(pod: Json) -> Iterator[Json]:
        is_static = "kubernetes.io/config.mirror" in (pod["metadata"].get("annotations") or ())
        if not is_static and workloads.made_from(pod) not in judged:
            yield from taints.workload("Pod", pod, settings, has_policy, classes)

    for kind in ("DaemonSet", "Deployment", "StatefulSet"):
        found.findings += await lister.items(
            f"/apis/apps/v1/{kind.lower()}s", keep=partial(of_template, kind)
        )
    # Operators and Jobs run pods too. Listing every pod of a large cluster would cost too much, so this looks
    # only where a pod that sets the network up can be: on the host's network, or in kube-system.
    elsewhere = {"fieldSelector": "spec.hostNetwork=true,metadata.namespace!=kube-system"}
    found.findings += await lister.items(cluster.PODS, elsewhere, keep=of_pod)
    found.findings += await lister.items("/api/v1/namespaces/kube-system/pods", keep=of_pod)
    return found


async def _deschedulers(lister: _Lister, settings: Settings) -> list[Json]:
    def if_named_so(config_map: Json) -> Iterator[Json]:
        if "descheduler" in scheduling.full_name(config_map):
            yield config_map["metadata"]

    findings: list[Json] = []
    for found in await lister.items("/api/v1/configmaps", accept=METADATA_LIST, keep=if_named_so):
        findings += await lister.items(
            f"/api/v1/namespaces/{found['namespace']}/configmaps",
            {"fieldSelector": f"metadata.name={found['name']}"},
            keep=partial(taints.descheduler_policy, settings=settings),
        )
    return findings


async def _machines(lister: _Lister, settings: Settings) -> list[Json]:
    def name_and_taints(machine: Json) -> Iterator[Json]:
        yield {"metadata": {"name": machine["metadata"]["name"]}, "spec": {"taints": taints_of(machine)}}

    if not await _is_served(lister.api, f"{_OPENSHIFT_MACHINES}/machines"):
        return []
    machines = await lister.items(f"{_OPENSHIFT_MACHINES}/machines", keep=name_and_taints)
    findings = list(taints.machines(machines, settings))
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
    found = await _workloads(lister, settings)
    findings, daemon_sets = found.findings, found.daemon_sets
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
    unconfined, untested = await confinement.check(api, daemon_sets, found.controllers)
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
            0, "", "plain", f"Fix the {document['problems']} marked as a problem before you turn taints on."
        )
    elif not document["notChecked"] and not document["notTested"]:
        found = (
            "only the warnings above"
            if document["findings"]
            else "nothing that clashes with netready's taints"
        )
        yield Line(
            0, "", "plain", f"Found {found}. A managed autoscaler's settings cannot be seen from here."
        )
