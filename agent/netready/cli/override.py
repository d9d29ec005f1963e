"""netready override"""

import time
from argparse import Namespace

from netready import names
from netready.cli.common import cluster
from netready.config.settings import Settings
from netready.kube.client import MERGE_PATCH, NODES, STRATEGIC_PATCH, Api
from netready.policy import mirror, node_status
from netready.policy.node import taints_of
from netready.publish.slots import delete_slot
from netready.report.fleet.summary import our_taint_keys
from netready.util.errors import UserError
from netready.util.timetext import timestamp

_LONGEST = 365 * 86400


def main(arguments: Namespace) -> int:
    if (arguments.duration is not None) == arguments.clear:
        raise UserError("give either --for, as in --for 1h, or --clear")
    if not arguments.clear and not 1 <= arguments.duration <= _LONGEST:
        raise UserError("--for: must be between 1s and 365d")
    return cluster.run(arguments, _clear if arguments.clear else _override)


async def _clear(api: Api, arguments: Namespace) -> int:
    await cluster.node_named(api, arguments.node)
    patch = {"metadata": {"annotations": {names.OVERRIDE_ANNOTATION: None}}}
    await cluster.patiently(lambda: api.send("PATCH", f"{NODES}/{arguments.node}", patch, MERGE_PATCH))
    print(f"{arguments.node}: no override; its agent decides on taints again")
    return 0


async def _override(api: Api, arguments: Namespace) -> int:
    settings = await cluster.agent_settings(api, arguments, for_writing=True)
    until = timestamp(time.time() + arguments.duration + 0.5)
    lifted = await cluster.patiently(lambda: _lift(api, arguments.node, until, settings), tries=8)
    print(f"{arguments.node}: lifted {', '.join(lifted) or 'nothing'}; netready adds no taint until {until}")
    return 0


async def _lift(api: Api, name: str, until: str, settings: Settings) -> list[str]:
    """Does what the agent would do on seeing the annotation, as the agent may be dead."""
    node, path = await cluster.node_named(api, name), f"{NODES}/{name}"
    lifted = list(our_taint_keys(node, settings))
    metadata = {
        "resourceVersion": node["metadata"]["resourceVersion"],
        "annotations": {
            names.OVERRIDE_ANNOTATION: until,
            names.FAULTS_ANNOTATION: None,
            names.RENAMED_ANNOTATION: None,
        },
        "labels": {names.POD_NETWORK_LABEL: names.LABEL_READY},
    }
    kept = [taint for taint in taints_of(node) if taint["key"] not in lifted]
    # Listed first: a slot claimed after this is the agent's own to give back.
    slots = await cluster.slots(api, node["metadata"]["uid"]) or ()
    node = await api.send(
        "PATCH", path, {"metadata": metadata, "spec": {"taints": kept or None}}, MERGE_PATCH
    )
    if mirror.is_closed(node):
        await api.send(
            "PATCH", f"{path}/status", node_status.removal(node, [names.NETWORK_UNAVAILABLE]), STRATEGIC_PATCH
        )
    for lease in slots:
        await delete_slot(api, lease)
    return lifted
