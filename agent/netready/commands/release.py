"""Implements the command `netready release`, with its flags."""

import asyncio
import contextlib
import time
from argparse import ArgumentParser, Namespace
from functools import partial

from netready.commands.shared import cluster, flags
from netready.commands.shared.output import say
from netready.controller import evictions, rescue
from netready.controller.evictions import PodChoice
from netready.controller.plan import Rescue
from netready.controller.watches import trim_node
from netready.kube import pacing
from netready.kube.client import NODES, Api
from netready.kube.errors import ApiError
from netready.kube.events import NODE_EVENTS
from netready.model import Json
from netready.policy.damping import Now
from netready.profiles.settings import Settings
from netready.report import movable_pods, scheduling, stuck_pods
from netready.report.node_summary import summary_of
from netready.util.errors import UserError
from netready.util.text import listed, plural, printable

DESCRIPTION = (
    "On a node that you name, it evicts the pods that never got a network and that a controller other than "
    "a DaemonSet owns. If the node has no fault, it evicts only pods that have waited two minutes. A Job "
    "counts such an eviction against its backoffLimit. With --all or --running, it follows the stricter "
    "rules of the controller's rescue. It exits 1 if you do not confirm, or if an eviction is refused."
)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster_flags(parser)
    parser.add_argument("node", nargs="?", type=flags.node_name, metavar="node/NAME")
    parser.add_argument("--all", action="store_true", help="on every gated node")
    parser.add_argument(
        "--running", action="store_true", help="also running pods, where packets show that they are cut off"
    )
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--dry-run", action="store_true", help="only list them")


def main(arguments: Namespace) -> int:
    if bool(arguments.node) == arguments.all:
        raise UserError("give either node/NAME or --all")
    return cluster.run(arguments, _release, writes=not arguments.dry_run)


async def _release(api: Api, arguments: Namespace) -> int:
    settings = await cluster.agent_settings(api, arguments, for_writing=True)
    chosen = await _choose(api, arguments, settings)
    movable = {name: [one for one in choices if not one.kept_because] for name, choices in chosen.items()}
    for choice in (choice for choices in chosen.values() for choice in choices):
        owner = scheduling.controller_of(choice.pod)
        fate = (
            f"stays, as {choice.kept_because}"
            if choice.kept_because
            else f"of {owner['kind']}/{owner['name']}"
        )
        print(printable(f"{scheduling.full_name(choice.pod)}  {fate}"))
    pods, where = (
        [one.pod for choices in movable.values() for one in choices],
        listed(chosen) or "no node is gated",
    )
    if not pods:
        print(f"{where}: nothing to evict")
        return 0
    _caution(pods)
    count = f"{len(pods)} {plural('pod', len(pods))}"
    if arguments.dry_run:
        print(f"{where}: would evict {count}")
        return 0
    if not arguments.yes and not _confirmed(f"Evict {count} from {where}?"):
        print("Nothing was evicted.")
        return 1
    refusals, rate = 0, pacing.EVICTIONS.bucket()
    for name, choices in movable.items():
        for choice in choices:
            await asyncio.sleep(rate.spend())
            refusals += await _evict(api, name, choice, settings, arguments.all)
    return 1 if refusals else 0


async def _choose(api: Api, arguments: Namespace, settings: Settings) -> dict[str, list[PodChoice]]:
    """Maps each node's name to the pods considered for eviction. A pod that must stay carries the reason."""
    chosen: dict[str, list[PodChoice]] = {}
    named = arguments.node and await cluster.node_named(api, arguments.node)
    if arguments.all or arguments.running:
        for one in await _rescues(api, arguments, settings):
            pods = await cluster.with_retries(partial(evictions.pods_on, api, one.node))
            chosen[one.node["metadata"]["name"]] = await cluster.with_retries(
                partial(evictions.choose, api, one, pods)
            )
    if named:
        node, pods = (
            summary_of(named, settings, time.time()),
            await cluster.with_retries(partial(evictions.pods_on, api, named)),
        )
        stuck = stuck_pods.pods_among(pods, node, api.server_time())
        chosen.setdefault(node.name, []).extend(
            PodChoice(pod, False, movable_pods.has_no_successor_elsewhere(pod)) for pod in stuck
        )
        if stuck and not (node.taints or node.suspect_taint or named["spec"].get("unschedulable")):
            print(
                f"Nothing keeps their successors off {node.name}. To do so first: kubectl cordon {node.name}"
            )
    return chosen


async def _rescues(api: Api, arguments: Namespace, settings: Settings) -> list[Rescue]:
    nodes = [trim_node(node) async for node in cluster.items(api, NODES)]
    if broken := rescue.too_many_are_broken(nodes, settings):
        raise UserError(f"{broken}, which is too many to move pods away from; see `netready nodes`")
    healthy = [node for node in nodes if rescue.is_healthy(node, settings)]
    found = [
        Rescue(node, healthy, arguments.all, arguments.running and rescue.is_cut_off(node))
        for node in nodes
        if arguments.node in (None, node["metadata"]["name"]) and _is_gated(node, settings)
    ]
    if arguments.node and not any(one.running_pods for one in found):
        raise UserError(
            f"{arguments.node} is not gated for its pods' lost packets, so its running pods may well work; "
            f"to move them anyway: kubectl drain {arguments.node} --ignore-daemonsets"
        )
    return found


def _is_gated(node: Json, settings: Settings) -> bool:
    return rescue.is_gated(
        node, settings.for_labels(node["metadata"].get("labels") or {}), Now(0, time.time())
    )


def _caution(pods: list[Json]) -> None:
    kinds = {scheduling.controller_of(pod)["kind"] for pod in pods}
    if unknown := sorted(kinds - movable_pods.REPLACE_THEIR_PODS - {"Job"}):
        print(printable(f"A {' or '.join(unknown)} may fail when its pod goes, instead of making another."))
    if "Job" in kinds:
        print(
            "A Job counts an eviction against its backoffLimit, unless its podFailurePolicy says otherwise."
        )


def _confirmed(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        raise UserError("nobody is there to confirm; give --yes") from None


async def _evict(api: Api, node_name: str, choice: PodChoice, settings: Settings, needs_gate: bool) -> bool:
    """Evicts a pod, unless the pod or its node has recovered. Returns True if the eviction was refused."""
    name, node = scheduling.full_name(choice.pod), await cluster.node_named(api, node_name)
    if (needs_gate or choice.is_running) and not _is_gated(node, settings):
        print(printable(f"{name}  stays, as its node is no longer gated"))
        return False

    def is_still_due(pod: Json) -> bool:
        summary = summary_of(node, settings, time.time())
        return choice.is_running or bool(stuck_pods.pods_among([pod], summary, api.server_time()))

    try:
        outcome = await cluster.with_retries(partial(evictions.evict, api, choice, is_still_due))
    except ApiError as error:
        say(f"{name} was not evicted: {error}")
        return True
    print(printable(f"{name}  {outcome}"))
    if outcome == evictions.EVICTED:
        # A user who may evict pods need not be allowed to record Events.
        with contextlib.suppress(ApiError):
            await api.send("POST", NODE_EVENTS, evictions.event_for(node, choice))
    return False
