"""Runs every probe once on this machine, for `check` and `snapshot`."""

import asyncio
import contextlib
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from netready.cli.arguments.shared import overrides_on_a_node
from netready.cli.common import local_agent
from netready.config.settings import Settings
from netready.engine.catalog import Catalog
from netready.engine.formats import load_settings
from netready.engine.runner import Engine
from netready.engine.snapshot import Inspection
from netready.host.view import AgentHost
from netready.kube.credentials import Credentials, InCluster, Kubeconfig
from netready.policy.conditions import Judgement, judge
from netready.policy.damping import Now
from netready.util.errors import UserError

if TYPE_CHECKING:
    from netready.host.machine import Machine


def judged(seen: Inspection) -> Judgement:
    return judge(Judgement(), seen.findings, seen.settings, Now(0, 0))


def inspect(arguments: Namespace) -> Inspection:
    local_agent.adopt_flags(arguments)
    settings = load_settings(arguments.config)
    if arguments.kubeconfig and not arguments.node_name:
        raise UserError("with --kubeconfig, give --node-name or set NODE_NAME")
    flags = overrides_on_a_node(arguments)
    credentials: Credentials | None = None
    if arguments.kubeconfig:
        credentials = Kubeconfig(arguments.kubeconfig, arguments.context, flags)
    elif arguments.node_name and InCluster.available():
        credentials = InCluster()
    if arguments.labelled_profiles and not credentials:
        raise UserError("--labelled-profiles needs a cluster: give --kubeconfig and --node-name")
    return asyncio.run(_inspect(arguments, settings, credentials))


async def _inspect(arguments: Namespace, settings: Settings, credentials: Credentials | None) -> Inspection:
    # A snapshot can be replayed on a machine that has no netlink.
    from netready.host.machine import Machine
    from netready.vendor.plugins import Plugins

    answered, catalog = asyncio.Event(), Catalog(arguments.probe_dir)
    machine = Machine(arguments.host_root, answered.set, watch=False)
    engine = Engine(machine.cache, lambda _: settings, catalog)
    async with contextlib.AsyncExitStack() as stack:
        if credentials:
            await _join_cluster(stack, credentials, arguments, settings, machine)
            for key, seen in local_agent.seen_by_pods(arguments.listen, arguments.node_name).items():
                machine.cache.put(key, seen)
        node = AgentHost(machine.cache).node()
        settings = settings.for_labels(node.labels if node else {})
        stack.push_async_callback(Plugins(machine).close)
        stack.push_async_callback(machine.close)
        findings = await engine.settle(answered)
        return Inspection(
            arguments.node_name,
            settings,
            findings,
            catalog.drop_ins,
            machine.cache.recorded(),
            engine.opaque_results(),
        )


async def _join_cluster(
    stack: contextlib.AsyncExitStack,
    credentials: Credentials,
    arguments: Namespace,
    settings: Settings,
    machine: "Machine",
) -> None:
    # Without a cluster, aiohttp is never imported.
    from netready.kube.client import NODES, Api
    from netready.kube.cluster import ClusterFacts
    from netready.kube.errors import ApiError
    from netready.kube.profile_maps import ProfileMaps

    await credentials.load()
    api = await stack.enter_async_context(Api(credentials))
    api.configured = settings.cluster.configured_server
    machine.follow(api.clock)
    name = arguments.node_name
    cluster = ClusterFacts(api, name, machine.cache, machine.fingerprint)
    machine.source.delegated |= cluster.slow_reads
    try:
        cluster.set_node(await api.get(f"{NODES}/{name}"))
        errors = await cluster.gather()
    except ApiError as error:
        errors = [error]
    if arguments.labelled_profiles:
        await ProfileMaps(api, machine.cache, lambda: settings).read_once()
    for found in errors[:1]:
        print(f"netready: {found}", file=sys.stderr)
