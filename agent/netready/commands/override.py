"""Implements the command `netready override`, with its flags."""

import asyncio
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Awaitable, Callable
from functools import partial

from netready import names
from netready.commands.shared import cluster, flags, progress
from netready.kube import events
from netready.kube.client import MERGE_PATCH, NODES, STRATEGIC_PATCH, Api
from netready.kube.errors import ApiError
from netready.kube.events import NODE_EVENTS
from netready.kube.leases import delete_lease
from netready.model import Json
from netready.policy import mirror, node_status
from netready.policy.damping import Now
from netready.policy.node import our_conditions, ours_in, override_until, taints_of
from netready.profiles.settings import Settings
from netready.report.node_summary import our_taint_keys
from netready.util.errors import UserError
from netready.util.text import listed
from netready.util.timetext import timestamp

DESCRIPTION = (
    "It edits the Nodes itself, so it works even where the agent is dead. It lifts the soft taint and the "
    "start-up taint too. The conditions do not change, so a health check that reads them still acts."
)

_MAX_DURATION = 365 * 86400
_LONGEST_REASON = 256
_AT_ONCE = 10


def _reason(text: str) -> str:
    if len(text) > _LONGEST_REASON or not text.isprintable():
        raise ArgumentTypeError(f"must be one line of at most {_LONGEST_REASON} characters")
    return text


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster_flags(parser)
    flags.add_selector(parser)
    parser.add_argument("nodes", nargs="*", type=flags.node_name, metavar="NODE")
    parser.add_argument("--all", action="store_true", help="every Node")
    parser.add_argument(
        "--reason", type=_reason, default="", metavar="TEXT", help="for the Event, and for whoever looks next"
    )
    parser.add_argument(
        "--for", dest="duration", type=flags.duration, metavar="TIME", help="such as 30m or 1h"
    )
    parser.add_argument("--clear", action="store_true", help="end the override now")


def main(arguments: Namespace) -> int:
    if (arguments.duration is not None) == arguments.clear:
        raise UserError("give either --for, as in --for 1h, or --clear")
    if not arguments.clear and not 1 <= arguments.duration <= _MAX_DURATION:
        raise UserError("--for: must be between 1s and 365d")
    if sum(map(bool, (arguments.nodes, arguments.selector, arguments.all))) != 1:
        raise UserError("give either the names of nodes, or --selector, or --all")
    if arguments.clear and arguments.reason:
        raise UserError("--reason goes with --for")
    return cluster.run(arguments, _override, writes=True)


async def _override(api: Api, arguments: Namespace) -> int:
    chosen = list(dict.fromkeys(arguments.nodes)) or await cluster.node_names(api, arguments.selector)
    if not chosen:
        raise UserError(f"no Node matches {arguments.selector}" if arguments.selector else "there is no Node")
    change: Callable[[str], Awaitable[str]] = partial(_clear, api)
    if not arguments.clear:
        settings = await cluster.agent_settings(api, arguments, for_writing=True)
        reason = ": ".join(filter(None, (f"by {await _user(api)}", arguments.reason)))
        until = int(time.time() + arguments.duration + 0.5)
        change = partial(
            _lift, api, until=until, reason=reason, settings=settings, is_named=bool(arguments.nodes)
        )
    limit, failures = asyncio.Semaphore(_AT_ONCE), []

    async def apply(number: int, name: str) -> None:
        async with limit:
            progress.note(f"changing Node {number:,} of {len(chosen):,}")
            try:
                print(f"{name}: {await cluster.with_retries(lambda: change(name), tries=8)}")
            except (ApiError, UserError) as error:
                failures.append((name, error))

    await asyncio.gather(*(apply(number, name) for number, name in enumerate(chosen, 1)))
    if failures and len(chosen) == 1:
        raise failures[0][1]
    if failures:
        names_of = listed(name for name, _ in failures)
        raise UserError(f"{len(failures)} of {len(chosen)} were not changed ({names_of}): {failures[0][1]}")
    return 0


async def _user(api: Api) -> str:
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    try:
        answer = await api.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    except ApiError:
        return "an unknown user"
    return str(answer["status"]["userInfo"]["username"])


async def _record(api: Api, event: Json) -> str:
    """Creates the override's Event, and returns a remark for the user if that fails.

    The command goes on after a failure, because the agent records the Event too.
    """
    try:
        await api.send("POST", NODE_EVENTS, event)
    except ApiError as error:
        if error.status != 409:
            return f" (its Event is left to the agent: {error})"
    return ""


async def _clear(api: Api, name: str) -> str:
    node = await cluster.node_named(api, name)
    annotations = dict.fromkeys((names.OVERRIDE_ANNOTATION, names.OVERRIDE_REASON_ANNOTATION))
    if annotations.keys() & ours_in(node, "annotations").keys():
        await api.send("PATCH", f"{NODES}/{name}", {"metadata": {"annotations": annotations}}, MERGE_PATCH)
    if not (until := override_until(node, Now(0, time.time()))):
        return "had no override in force, so there was none to clear"
    remark = await _record(api, events.override_ended(node, until))
    return f"cleared the override; its agent decides on taints again{remark}"


async def _lift(api: Api, name: str, until: float, reason: str, settings: Settings, is_named: bool) -> str:
    """Annotates a Node with the override and lifts its taints directly, as its agent may be dead."""
    node, path = await cluster.node_named(api, name), f"{NODES}/{name}"
    lifted = list(our_taint_keys(node, settings))
    metadata = {
        "resourceVersion": node["metadata"]["resourceVersion"],
        "annotations": {
            names.OVERRIDE_ANNOTATION: timestamp(until),
            names.OVERRIDE_REASON_ANNOTATION: reason,
            names.FAULTS_ANNOTATION: None,
            names.RENAMED_ANNOTATION: None,
        },
    }
    # A selector may match nodes that never had an agent. They get no label, as nothing would ever remove it.
    if is_named or lifted or our_conditions(node):
        metadata["labels"] = {names.POD_NETWORK_LABEL: names.LABEL_READY}
    kept = [taint for taint in taints_of(node) if taint["key"] not in lifted]
    # The node's budget Leases are listed before the patch, so that a Lease which the agent takes later is not
    # deleted.
    slots = await cluster.slots(api, node["metadata"]["uid"]) or ()
    node = await api.send(
        "PATCH", path, {"metadata": metadata, "spec": {"taints": kept or None}}, MERGE_PATCH
    )
    if mirror.is_closed(node):
        await api.send(
            "PATCH", f"{path}/status", node_status.removal(node, [names.NETWORK_UNAVAILABLE]), STRATEGIC_PATCH
        )
    for lease in slots:
        await delete_lease(api, lease)
    remark = await _record(api, events.override_set(node, until))
    return f"lifted {', '.join(lifted) or 'nothing'}; netready adds no taint until {timestamp(until)}{remark}"
