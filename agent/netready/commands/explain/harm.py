"""Works out which running pods and Services a node's fault hurts, and the command that moves them."""

from dataclasses import dataclass

from netready import names
from netready.model import NEW_POD_CUT_OFF, OF_RUNNING_PODS, Json
from netready.names import Condition
from netready.policy.node import our_conditions
from netready.profiles.settings import NetworkSettings, Settings
from netready.report import scheduling
from netready.report.node_summary import JUDGED, NodeSummary


@dataclass(frozen=True)
class Harm:
    """Describes the faults of a node that affect its running pods, and not only new pods."""

    node: str
    reason: str
    is_proved: bool
    of_the_host: bool
    of_the_pods: bool
    networks: tuple[NetworkSettings, ...]

    @property
    def command(self) -> str:
        if self.is_proved:
            return f"netready release node/{self.node} --running"
        return f"kubectl drain {self.node} --ignore-daemonsets"

    def hurts(self, pod: Json) -> bool:
        if not is_running(pod) or scheduling.is_selected(pod, scheduling.OUR_LABEL):
            return False
        if self.of_the_host or (self.of_the_pods and not pod["spec"].get("hostNetwork")):
            return True
        return any(scheduling.asks_for(pod, network) for network in self.networks)


def is_running(pod: Json) -> bool:
    return pod["status"].get("phase") == "Running" and "deletionTimestamp" not in pod["metadata"]


def harm_on(node: Json, summary: NodeSummary, settings: Settings) -> Harm | None:
    """Returns None if the node has no fault, or only one that stops new pods."""
    networks = tuple(network for network in settings.networks if network.name in summary.networks_down)
    conditions = our_conditions(node) if summary.state in JUDGED else {}
    failing = {
        name: conditions[name].get("reason", "")
        for name in (*names.SCOPES["host"], *names.SCOPES["datapath"], *(one.key for one in networks))
        if conditions.get(name, {}).get("status") == "False"
        and conditions[name].get("reason") != NEW_POD_CUT_OFF
    }
    if not failing:
        return None
    is_proved = failing.get(Condition.CONNECTIVITY) in OF_RUNNING_PODS
    return Harm(
        node=summary.name,
        reason=failing[Condition.CONNECTIVITY] if is_proved else next(iter(failing.values())),
        is_proved=is_proved,
        of_the_host=Condition.HOST_NETWORK in failing,
        of_the_pods=not failing.keys().isdisjoint(names.SCOPES["datapath"]),
        networks=networks,
    )


def described(harm: Harm, pods: list[Json] | None, services: list[str] | None) -> Json:
    """Returns the harm as JSON. `pods` and `services` are the affected ones, or None if listing is denied."""
    return {
        "reason": harm.reason,
        "proved": harm.is_proved,
        "pods": None if pods is None else [scheduling.full_name(pod) for pod in pods],
        "services": services,
        "command": harm.command,
    }
