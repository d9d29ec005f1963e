"""Finds the workloads, autoscalers, node pools and deschedulers that would clash with netready's taints."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from netready import names
from netready.commands.preflight import workloads
from netready.model import Json
from netready.policy.node import taints_of
from netready.policy.taints import fault_taints, network_taints
from netready.profiles.settings import Settings
from netready.report import scheduling
from netready.report.scheduling import pod_spec
from netready.report.workloads import (
    is_autoscaler,
    is_bystander,
    is_cure,
    is_in_trusted_namespace,
    sets_up_the_network,
)
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import listed, plural

_STARTUP_PREFIXES = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
_KARPENTER_STARTUP_PREFIX = "readiness.k8s.io/"
_STATUS_PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/"
_RENAME_TAINTS = (
    f"Its operator undoes added flags. Name a key under {_STARTUP_PREFIXES[0]} in taints.startupKeys, "
    f"and put the host, cni and datapath keys of taints.keys under {_STATUS_PREFIX}. "
    "A network's taint cannot be renamed: leave it off."
)
_DRIFT_WARNING = "Karpenter then replaces all the pool's nodes, as fast as its disruption budgets allow."


def finding(severity: str, subject: str, message: str, remedy: str) -> Json:
    return {"severity": severity, "subject": subject, "message": message, "remedy": remedy}


def finding_on(severity: str, kind: str, item: Json, message: str, remedy: str) -> Json:
    return finding(severity, f"{kind} {scheduling.full_name(item)}", message, remedy)


def _hard_keys(settings: Settings) -> list[str]:
    return [*settings.taints.all_startup_keys, *fault_taints(settings)]


def _soft_keys(settings: Settings) -> list[str]:
    in_any_pool = (settings, *(settings.for_labels(pool.node_selector) for pool in settings.pools))
    return [settings.taints.keys.suspect] if any(in_pool.taints.steers for in_pool in in_any_pool) else []


def _untolerated(spec: Json, keys: list[str]) -> list[str]:
    return [key for key in keys if not scheduling.tolerates_no_schedule(spec, key)]


def workload(
    kind: str, item: Json, settings: Settings, host_network_policy: bool, runtime_classes: dict[str, Json]
) -> Iterator[Json]:
    """Yields the ways in which a workload would clash with netready's taints and labels.

    `runtime_classes` maps the name of each RuntimeClass to its `scheduling` field.
    """
    spec = pod_spec(item)
    of_class = runtime_classes.get(spec.get("runtimeClassName", ""), {})
    selected = (*scheduling.selected_keys(spec), *scheduling.selected_keys(of_class))
    is_trial = scheduling.is_selected(item, names.TRIAL_SELECTOR)
    if kind == "DaemonSet" and any(key.startswith(names.PREFIX) for key in selected) and not is_trial:
        message = (
            "selects nodes by a netready label, so its pods can be deleted, "
            "or stay Pending, when the label goes"
        )
        yield finding_on(
            "problem", kind, item, message, "Take the selector or the RuntimeClass out of its template."
        )
    if kind == "Deployment" and is_autoscaler(item):
        yield from _autoscaler(item, settings)
        yield from _balancing(item, settings)
    keys = _hard_keys(settings)
    # A DaemonSet's controller reads only the template, so tolerations added at admission do not count.
    if kind != "DaemonSet":
        keys = _untolerated(of_class, keys)
        if host_network_policy and spec.get("hostNetwork"):
            not_added = {settings.taints.keys.host, *(taint.key for taint in network_taints(settings))}
            keys = [key for key in keys if key in not_added]
    if (missing := _untolerated(spec, keys)) and not is_bystander(item):
        yield from _kept_off(kind, item, missing, settings)


def _kept_off(kind: str, item: Json, missing: list[str], settings: Settings) -> Iterator[Json]:
    spec, remedy = pod_spec(item), _tolerations_for(kind, item, missing)
    if sets_up_the_network(item):
        # The taint for the host's network means that the node itself is cut off. No pod can repair that, so a
        # network pod that lacks only this toleration gets just a warning.
        harmless = missing == [settings.taints.keys.host]
        has_ended = item.get("status", {}).get("phase") in ("Succeeded", "Failed")
        message = f"does not tolerate {', '.join(missing)}; "
        if is_cure(item):
            message += (
                "the controller has to open gated nodes for it, which lets other pods on too; "
                "with no controller, the taint blocks its own cure"
            )
            if kind == "DaemonSet" and not is_in_trusted_namespace(item):
                message += ", as it does while this DaemonSet has no pod on any node"
        else:
            message += "if the network waits for it, the taint blocks its own cure"
        if set(missing) & set(settings.taints.all_startup_keys):
            message += ", and a new node never opens"
        yield finding_on("warning" if harmless or has_ended else "problem", kind, item, message, remedy)
    elif spec.get("hostNetwork") and (kind == "DaemonSet" or workloads.runs_before_the_network(spec)):
        message = f"is on the host's network and does not tolerate {', '.join(missing)}"
        remedy = f"If it helps to set the network up: {remedy[0].lower()}{remedy[1:]}"
        yield finding_on("warning", kind, item, message, remedy)


def _tolerations_for(kind: str, item: Json, keys: list[str]) -> str:
    if kind == "DaemonSet":
        return "Add the toleration {operator: Exists, effect: NoSchedule}, or one for each of those keys."
    # A toleration with no key would also cover a cordon, so a drained pod could land on the same node again.
    tolerations = ", ".join(f"{{key: {key}, operator: Exists, effect: NoSchedule}}" for key in keys)
    owner = scheduling.controller_of(item)
    where = f" to its {owner['kind']} {owner['name']}" if kind == "Pod" and owner else ""
    return f"Add the tolerations [{tolerations}]{where}."


def _flag_values(item: Json, *flags: str) -> list[str]:
    command = " ".join(scheduling.command_words(pod_spec(item)))
    return re.findall(rf"--(?:{'|'.join(flags)})[= ]([^\s:=]+)", command)


def _is_openshifts(autoscaler: Json) -> bool:
    return scheduling.controller_of(autoscaler).get("kind") == "ClusterAutoscaler"


def _balancing(item: Json, settings: Settings) -> Iterator[Json]:
    """Warns if netready's labels would disturb cluster-autoscaler's --balance-similar-node-groups.

    The autoscaler balances only groups whose nodes have the same labels, and netready's labels change with a
    node's health.
    """
    command = " ".join(scheduling.command_words(pod_spec(item)))
    if not re.search(r"--balance-similar-node-groups(=(1|t|true))?(\s|$)", command, re.IGNORECASE):
        return
    labels = [names.POD_NETWORK_LABEL, names.TRIAL_LABEL, *(network.key for network in settings.networks)]
    # With --balancing-label, cluster-autoscaler compares only the labels that the flag names.
    compared, ignored = (_flag_values(item, flag) for flag in ("balancing-label", "balancing-ignore-label"))
    if not compared and (missing := [label for label in labels if label not in ignored]):
        message = (
            "balances node groups by their labels, so it stops balancing a group "
            "while one of netready's labels differs there"
        )
        remedy = (
            f"Add {', '.join(missing)} to the ClusterAutoscaler's spec.balancingIgnoredLabels."
            if _is_openshifts(item)
            else f"Add {' '.join(f'--balancing-ignore-label={label}' for label in missing)}"
        )
        yield finding_on("warning", "Deployment", item, message, remedy)


def _autoscaler(item: Json, settings: Settings) -> Iterator[Json]:
    values = partial(_flag_values, item)

    def is_startup(key: str) -> bool:
        return key in values("startup-taint", "ignore-taint") or key.startswith(
            (*_STARTUP_PREFIXES, *values("startup-taint-prefix"))
        )

    startup = settings.taints.startup_keys or (names.STARTUP_TAINT,)
    flags = [f"--startup-taint={key}" for key in startup if not is_startup(key)]
    for key in fault_taints(settings):
        if is_startup(key):
            message = (
                f"takes {key} for a start-up taint, so it counts a broken node as unready and may delete it"
            )
            yield finding_on(
                "problem", "Deployment", item, message, f"Pass it as --status-taint={key} instead."
            )
        elif key not in values("status-taint") and not key.startswith(_STATUS_PREFIX):
            flags.append(f"--status-taint={key}")
    for key in filter(is_startup, _soft_keys(settings)):
        message = (
            f"takes {key} for a start-up taint, so it counts a suspect node as unready and may delete it"
        )
        remedy = "Name only the start-up taint as one, or change taints.keys.suspect. It needs no flag."
        yield finding_on("problem", "Deployment", item, message, remedy)
    if flags:
        message = (
            "does not know netready's taints, so it may conclude that a new node would not help a pending pod"
        )
        remedy = _RENAME_TAINTS if _is_openshifts(item) else f"Add {' '.join(flags)}"
        yield finding_on("problem", "Deployment", item, message, remedy)


def node_pool(item: Json, settings: Settings) -> Iterator[Json]:
    """Checks a Karpenter NodePool."""
    spec, startup = pod_spec(item), settings.taints.all_startup_keys
    awaited = [taint["key"] for taint in spec.get("startupTaints") or ()]
    for key in _soft_keys(settings):
        if key in awaited or key.startswith(_KARPENTER_STARTUP_PREFIX):
            message = f"takes {key} for a start-up taint, so a suspect node does not count as initialized"
            remedy = f"Keep that key out of startupTaints, and from under {_KARPENTER_STARTUP_PREFIX}."
            yield finding_on("problem", "NodePool", item, message, remedy)
    for taint in spec.get("taints") or ():
        if taint["key"] in startup:
            message = (
                f"lists {taint['key']} under taints, so Karpenter makes "
                "no node for pods that do not tolerate it"
            )
            yield finding_on(
                "problem", "NodePool", item, message, f"Move it to startupTaints. {_DRIFT_WARNING}"
            )
            return
    if not any(key in startup for key in awaited):
        message = (
            "does not list netready's start-up taint, so Karpenter does not wait for a new node's network. "
            "It launches another node if one turns Ready too early and is suspect, "
            "or gets that taint from elsewhere"
        )
        remedy = f"Add {{key: {startup[-1]}, effect: NoSchedule}} to startupTaints. {_DRIFT_WARNING}"
        yield finding_on("warning", "NodePool", item, message, remedy)


def machine_set(item: Json, settings: Settings) -> Iterator[Json]:
    """Checks an OpenShift MachineSet."""
    if keys := _startup_taints(pod_spec(item).get("taints") or [], settings):
        message = f"lists {', '.join(keys)} under taints, which OpenShift puts back, so its nodes never open"
        remedy = "Take it out. The chart's implicitTolerations can gate new nodes instead."
        yield finding_on("problem", "MachineSet", item, message, remedy)


def machines(items: list[Json], settings: Settings) -> Iterator[Json]:
    """Reports the OpenShift Machines that have a start-up taint.

    A Machine keeps the taints that its MachineSet had when it was made.
    """
    if closed := [
        machine["metadata"]["name"] for machine in items if _startup_taints(taints_of(machine), settings)
    ]:
        subject = f"{plural('Machine', len(closed))} {listed(closed)}"
        message = "(start-up taint): OpenShift puts it back on the Node whenever the agent lifts it"
        yield finding("problem", subject, message, "Take it out of each Machine's spec.taints.")


def _startup_taints(taints: list[Json], settings: Settings) -> list[str]:
    return [taint["key"] for taint in taints if taint.get("key") in settings.taints.all_startup_keys]


def descheduler_policy(config_map: Json, settings: Settings) -> Iterator[Json]:
    for text in (config_map.get("data") or {}).values():
        try:
            policy = yamlfile.parse(text.encode(), "policy")
        except UserError:
            continue
        for arguments in _strategy(policy, "RemovePodsViolatingNodeTaints"):
            included, excluded = (
                given if isinstance(given := arguments.get(key), list) else ()
                for key in ("includedTaints", "excludedTaints")
            )
            keys = _hard_keys(settings)
            if arguments.get("includePreferNoSchedule"):
                keys += _soft_keys(settings)
            if evicting := [key for key in keys if key not in excluded and (not included or key in included)]:
                message = (
                    "evicts running pods from a node with netready's taints, which are for new pods only"
                )
                remedy = f"Add {', '.join(evicting)} to excludedTaints."
                yield finding_on("problem", "ConfigMap", config_map, message, remedy)
        if _strategy(policy, "RemovePodsViolatingNodeAffinity"):
            message = (
                "evicts pods whose node no longer fits them, as when a netready label that they select goes"
            )
            yield finding_on(
                "warning", "ConfigMap", config_map, message, "Exclude the pods that select netready labels."
            )


def _strategy(policy: Any, name: str) -> list[Json]:
    """Returns a strategy's arguments for each place where a v1alpha1 or v1alpha2 policy turns it on."""
    try:
        old = (policy.get("strategies") or {}).get(name) or {}
        found = [dict(old.get("params") or {})] if old.get("enabled") else []
        for profile in policy.get("profiles") or ():
            if any(name in (point.get("enabled") or ()) for point in (profile.get("plugins") or {}).values()):
                configured = [
                    plugin.get("args")
                    for plugin in profile.get("pluginConfig") or ()
                    if plugin.get("name") == name
                ]
                found.append(dict(next(iter(configured), None) or {}))
    except (AttributeError, TypeError, ValueError):
        # The ConfigMap was picked by its name alone, so it may hold YAML of any other shape.
        return []
    return found
